# Why an upstream refused: one of the names in reasons.rego.
package llmlimit.refusal

import data.llmlimit.details
import data.llmlimit.identify
import data.llmlimit.marks
import data.llmlimit.quotations
import data.llmlimit.tables
import data.llmlimit.text
import data.llmlimit.waits

# The marks give a first reading. Figures, details and the wait can correct it.
# Each correction has a rule of its own, by which `llmlimit explain` knows it.
reason := "zero-limit" if {
	marked == "none"
	input.response.status == 403 # Databricks
	input.response.error.limit == 0
	contains(quotations.own_words(403, words), "rate limit")
} else := "none" if {
	marked == "none"
} else := corrected if {
	tables.reasons[marked].class == "throttle"
	corrected := throttle_reason
} else := corrected if {
	tables.reasons[marked].class == "quota"
	corrected := quota_reason
} else := "zero-limit" if {
	marked == "too-large"
	input.response.error.limit == 0
} else := marked

marked := marks.reason(provider, input.response.status, details.code, code, type, words) if {
	is_error
} else := "none"

# Validators open with the caller's own words, as in "NAME: Extra inputs are not permitted",
# and a long name pushes the colon out of sight. Such a message must not stop the account's other callers.
may_be_echo if {
	input.response.status in tables.echoing_statuses
	marked != "none"
	marks.reason(provider, input.response.status, details.code, code, type, "") == "none"
	has_room_for_echo
}

has_room_for_echo if contains(words, ": ")

has_room_for_echo if count(input.response.error.message) > 1000

is_error if {
	input.response.status >= 400
} else if {
	input.response.error
}

throttle_reason := found if {
	found := by_figures
} else := found if {
	found := details.google_reason
} else := found if {
	found := by_subscription
} else := long_wait_reason if {
	waits.stated_ms > waits.longest_throttle_ms
} else := found if {
	not waits.named_ms
	not never_quota(provider)
	found := by_headers
} else := by_requests_left

by_subscription := "allowance" if {
	input.response.headers["anthropic-ratelimit-unified-status"] == "rejected" # A subscription's five hours or week
	not back_soon
}

by_requests_left := "burst" if {
	provider == "azure"
	contains(words, "call rate limit")
	input.response.limits.requests.remaining > 0
}

back_soon if {
	waits.named_ms <= waits.minute_ms
	not input.response.headers["x-should-retry"] == "false"
}

quota_reason := found if {
	marked in {"daily-limit", "allowance"}
	found := by_figures
} else := found if {
	found := by_provider
} else := found if {
	found := by_short_wait
} else := by_shared_pool

by_provider := "rate-limit" if {
	input.response.status == 429
	never_quota(provider)
	waits.stated_ms <= waits.longest_throttle_ms
}

by_short_wait := "rate-limit" if {
	# OpenAI's and Groq's long windows refill steadily, so their short waits are true.
	longest_ms := {"daily-limit": waits.minute_ms, "allowance": waits.longest_throttle_ms}[marked]
	input.response.error.requested
	waits.named_ms <= longest_ms
} else := "rate-limit" if {
	# Whatever the window is called, it has room again when the message says. Only Google's does not.
	marked == "allowance"
	input.response.status == 429
	input.response.waits.message > 0
	waits.stated_ms <= waits.minute_ms
	not details.from_google
}

by_shared_pool := "shared-pool" if {
	details.from_aggregator
	input.response.status != 402
	details.from_shared_pool
}

by_figures := "zero-limit" if {
	input.response.error.limit == 0
	not quotations.hides_figures(words)
} else := "too-large" if {
	not input.response.error.fits # Spares the usual throttle a figure that never recurs.
	input.response.error.requested > input.response.error.limit
	not quotations.hides_figures(words)
}

by_headers := "zero-limit" if {
	some meter in input.response.limits
	meter.limit == 0
} else := "too-large" if {
	text.integer(input.response.headers["x-ratelimit-tokens-query-cost"]) > input.response.limits.tokens.limit # Mistral
} else := "told-to-stop" if {
	input.response.headers["x-should-retry"] == "false"
}

# Azure asks for a day's wait when a request can never fit the deployment.
long_wait_reason := "too-large" if {
	waits.stated_ms == tables.day_ms
	from_azure
} else := marked if {
	never_quota(provider)
} else := "long-wait"

from_azure if provider == "azure"

from_azure if contains(words, "azure openai")

never_quota(name) if identify.row(name).never_quota

default provider := ""

provider := input.provider

default code := ""

code := input.response.error.code

default type := ""

type := input.response.error.type

default words := ""

words := input.response.error.words
