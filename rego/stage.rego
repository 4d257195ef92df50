# The entry points that the filter calls. Their input is in schema/input.json.
#
# The filter reuses an answer for as long as the inputs that it read are equal,
# so every rule reads as little as it can, and never the key or tenant. Only
# a `predict` or `sessions` call to an unknown host has its path read.
package llmlimit.stage

import data.llmlimit.builtin
import data.llmlimit.clients
import data.llmlimit.counting
import data.llmlimit.identify as identification
import data.llmlimit.matching
import data.llmlimit.meters
import data.llmlimit.refusal
import data.llmlimit.tables
import data.llmlimit.waits

# Undefined for traffic that is not an LLM call, unless a metric is to show that it went uncounted.
identify := {
	"provider": name,
	"needs_model": needs_model,
	"credentials": row.credentials,
	"organization_header": row.organization_header,
	"limit_headers": identification.limit_headers(name),
} if {
	name := data.llmlimit.provider
	not name in {"none", ""}
	row := identification.row(name)
} else := {"provider": name, "unknown_path": true} if {
	name := identification.unknown_path_owner
	not data.llmlimit.provider
}

default needs_model := false

needs_model if {
	not data.llmlimit.custom.provider
	identification.is_guess
}

# The names that the configuration may pin.
providers := {entry.name | some entry in tables.providers}

# Undefined leaves the choice to the configuration.
tenant := data.llmlimit.custom.tenant

client := clients.profile

admit := object.union(restriction, {
	"plain": sort(matching.plain),
	"limits": matching.custom,
	"priority": data.llmlimit.priority,
	"deny": denial(data.llmlimit.deny),
	"counts": counting.counts,
})

default restriction := {}

restriction := {"upstreams": data.llmlimit.upstreams} if data.config.pools

# An override may deny with a message, with true, or with a set of messages.
# Any other value is left for the filter to report.
denial(deny) := "This call is denied by policy." if {
	deny == true
} else := "" if {
	deny == false
} else := concat("; ", deny) if {
	type_name(deny) in {"set", "array"}
} else := deny

judge := {
	"class": data.llmlimit.class,
	"reason": reason,
	"retry": data.llmlimit.retry,
	"wait_ms": data.llmlimit.wait_ms,
	"wait_is_override": wait_is_override,
	"backoff_ms": waits.backoff_ms,
	"status": data.llmlimit.status,
	"one_request": one_request,
	"counts_tokens": meters.counts_tokens,
	"per_minute": meters.per_minute,
}

default reason := ""

reason := input.response.local.reason if {
	input.response.local
} else := "policy" if {
	data.llmlimit.custom.class != builtin.class
} else := refusal.reason if {
	refusal.reason != "none"
}

default wait_is_override := false

wait_is_override if is_number(data.llmlimit.custom.wait_ms)

default one_request := false

one_request if data.llmlimit.class == "oversize"

one_request if tables.reasons[reason].one_request

one_request if refusal.may_be_echo

one_request if data.llmlimit.pacing.names_end_user
