# What the filter needs in order to read traffic. It asks once, when it starts, so nothing here reads the input.
package llmlimit.reading

import data.llmlimit.tables

rules := {
	"paths": array.concat([row | some row in tables.paths], tables.builtin_paths),
	"reasoning_models": reasoning_models,
	"plain_models": plain_models,
	"paced_apart": data.llmlimit.pacing.apart,
	"not_generating": [name | some name, row in tables.endpoints; not row.generates],
	"retried_statuses": [status | some status, reason in tables.statuses; tables.reasons[reason].class in passing_classes],
}

# The classes of refusal that pass. The proxy's own retries go by the status alone.
passing_classes := {"throttle", "acceleration", "overload"}

# Models that reason out of sight unless a request turns that off, so that a stream with no usage shows only part of their output.
reasoning_models := [
	"o1*", "o3*", "o4*", "*/o1*", "*/o3*", "*/o4*", "*gpt-5*", "*gpt-6*", "*codex*",
	"*grok-4*", "*grok-code*", "*gemini-2.5*", "*gemini-3*",
]

# Those among them that reason only when asked.
plain_models := [
	"*-chat*", "*non-reasoning*", "*flash-lite*",
	"*gpt-5.1", "*gpt-5.1-2*", "*gpt-5.2", "*gpt-5.2-2*", "*gpt-5.4", "*gpt-5.4-2*", "*gpt-5.4-mini*", "*gpt-5.4-nano*",
]
