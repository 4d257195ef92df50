# What a refusal says outside its code, type and message. Each rule first checks
# that the envelope is one that has such details, so that most bodies are never read.
package llmlimit.details

import data.llmlimit.identify
import data.llmlimit.marks

default code := ""

code := value if {
	# Bedrock: "ThrottlingException:http://..."
	value := split(input.response.headers["x-amzn-errortype"], ":")[0]
} else := value if {
	value := code_ending_message
} else := google_codes[0] if {
	from_google
} else := aggregator_codes[0] if {
	from_aggregator
}

code_ending_message := value if {
	row := identify.row(input.provider)
	row.code_ends_message
	some part in split(input.response.error.message, "(")
	value := substring(part, 0, indexof(part, ")"))
	row.codes[value]
}

from_google if {
	input.response.error.type in {"RESOURCE_EXHAUSTED", "PERMISSION_DENIED"}
	not input.provider == "xai" # Any gRPC error is given in Google's envelope.
}

google_codes := [detail.reason | some detail in input.response.body.error.details; is_string(detail.reason)]

# Behind a gateway, OpenRouter's errors are those with no type.
from_aggregator if {
	input.provider == "openrouter"
} else if {
	input.response.error.words
	not input.response.error.type
}

aggregator_codes := [value |
	is_object(input.response.body.error)
	some path in [["metadata", "reason"], ["metadata", "limit_source"], ["availability", "code"], ["metadata", "error_type"], ["error_type"]]
	value := object.get(input.response.body.error, path, "")
	marks.meaning(identify.row(input.provider), value)
]

# Google names the limit that was hit. Its message and its wait do not tell a day from a minute.
google_reason := "zero-limit" if {
	from_google
	some detail in input.response.body.error.details
	detail.metadata.quota_limit_value == "0"
} else := "daily-limit" if {
	from_google
	some name in google_limits
	contains(replace(lower(name), "_", ""), "perday")
}

google_limits contains violation.quotaId if {
	some detail in input.response.body.error.details
	some violation in detail.violations
	is_string(violation.quotaId)
}

google_limits contains detail.metadata.quota_limit if {
	some detail in input.response.body.error.details
	is_string(detail.metadata.quota_limit)
}

# The aggregator called its provider with a key of its own, not the caller's.
from_shared_pool if input.response.body.error.metadata.is_byok == false

from_shared_pool if input.response.body.error.metadata.limit_source == "upstream_provider_shared_pool"
