# What a call's tokens cost under each value of a limit's `count`.
package llmlimit.counting

import data.llmlimit.identify
import data.llmlimit.matching
import data.llmlimit.tables
import data.llmlimit.text

usage := {
	# What is reserved on arrival: the "sum" of the prompt and max_tokens, the "larger", or the "input" alone.
	"arrival": "sum",
	# Stands in where the request has no max_tokens.
	"default_max_tokens": 512,
	# The provider itself takes max_tokens on arrival, so one above a whole limit can never pass.
	"charges_max_tokens": false,
	# A limit on input tokens holds max_tokens too, until the call ends.
	"input_holds_output": false,
	# The arrival figure is never corrected by the real usage.
	"final": false,
	# The weights of reported usage.
	"input": 1,
	"cache_read": 0,
	"cache_write": 1,
	"output": 1,
	"reasoning": 1,
	# The span over which a per-minute limit is enforced. 0 is the whole minute.
	"request_burst_ms": 0,
	"token_burst_ms": 0,
}

counts := {
	"usage": for_endpoint,
	"total": object.union(for_endpoint, {"cache_read": 1}),
	"provider": object.union(object.union(for_endpoint, for_provider), for_model),
}

provider := identify.row(input.provider)

for_provider := counting if {
	counting := for_host
} else := counting if {
	counting := provider.endpoint_counting[input.request.endpoint]
} else := provider.counting

for_host := [entry.counting |
	some entry in provider.host_counting
	some pattern in entry.hosts
	text.glob_matches(pattern, input.request.host)
][0]

for_endpoint := usage if {
	tables.endpoints[input.request.endpoint].generates
} else := object.union(usage, {"default_max_tokens": 0})

default for_model := {}

# Reading the model makes admission wait for the body, so it is read only for a
# limit that needs it. A doubtful model gets the first row, which is the dearest.
for_model := [entry.counting | some entry in provider.model_counting; matching.model_in(entry.models)][0] if {
	not for_host
	counted_as_provider
}

counted_as_provider if count(provider_limits & matching.plain) > 0

counted_as_provider if {
	some limit in matching.custom
	lower(matching.lower_keys(limit).count) == "provider"
}

provider_limits := {position | some position, limit in data.config.limits; limit.count == "provider"}
