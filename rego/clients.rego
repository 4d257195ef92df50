# Which client is calling, by the table in sdks.rego, and what it says of this try.
package llmlimit.clients

import data.llmlimit.tables
import data.llmlimit.text

profile := {
	"sdk": known.sdk,
	"version": known.version,
	"attempt": attempt,
	"retries": retries,
	"max_wait_ms": min({longest_wait(known.waits, known.version)} | within_timeout),
	"envelope": object.get(known, "envelope", ""),
	"timeout_ms": timeout_ms,
	"stop_word": object.get(known, "stop_word", ""),
	"hides_retries": hides_retries,
	"resends_turns": object.get(known, "resends_turns", false),
	"retries_unavailable": object.get(known, "retries_unavailable", false),
}

known := row if {
	row
} else := object.union(tables.unknown_sdk, {"version": ""})

# The client's row with its version added. Undefined for an unknown client.
row := [entry |
	some entry in rows_for_agent(input.request.headers["user-agent"])
	header_fits(entry)
	endpoint_fits(entry)
][0]

rows_for_agent(user_agent) := [object.union(entry, {"version": version}) |
	agent := concat("", [" ", lower(user_agent)])
	some entry in tables.sdks
	contains(agent, entry.agent[0])
	version := version_in(agent, entry.agent)
]

# Looks after the row's first part, and failing that anywhere.
version_in(agent, parts) := version if {
	version := version_after(substring(agent, indexof(agent, parts[0]), -1), parts[count(parts) - 1])
} else := version_after(agent, parts[count(parts) - 1])

version_after(agent, marker) := substring(version, 0, 32) if {
	version := text.leading(trim_prefix(text.after(agent, marker), "v"), "0123456789.")
	text.integer(version) >= 0
}

header_fits(entry) if not entry.header

header_fits(entry) if input.request.headers[entry.header]

endpoint_fits(entry) if not entry.endpoint

endpoint_fits(entry) if entry.endpoint == input.request.endpoint

endpoint_fits(entry) if entry.endpoint[input.request.endpoint]

longest_wait(waits, version) := max({[since, wait] |
	some first, wait in waits
	since := text.version_parts(first)
	since <= array.concat(text.version_parts(version), [0, 0, 0])
})[1]

# A wait that outlasts such a timeout ends the call, and the refusal is lost. The try itself needs time too.
within_timeout contains max([timeout_ms - 1000, ceil(timeout_ms / 2)]) if {
	known.timed
	timeout_ms > 0
}

# Counts from 0. It stays 0 where the client does not count its tries.
default attempt := 0

attempt := n if {
	n := text.integer(input.request.headers["x-stainless-retry-count"])
} else := n if {
	known.retries_unavailable
	n := text.integer(input.request.headers["grpc-previous-rpc-attempts"])
} else := max([aws_figure("attempt=") - 1, 0])

default hides_retries := false

# Wrappers send the count of the SDK inside them, which stays 0.
hides_retries if row.sdk in {wrapper.sdk | some wrapper in tables.wrappers}

hides_retries if {
	row.retries > 0
	not row.retries_unavailable
	not input.request.headers["x-stainless-retry-count"]
	not input.request.headers["amz-sdk-request"]
}

retries := n if {
	n := max([aws_figure("max=") - 1, 0])
} else := known.retries

# AWS SDKs send "amz-sdk-request: attempt=2; max=3", counting from 1.
aws_figure(name) := text.integer(text.after(input.request.headers["amz-sdk-request"], name))

default timeout_ms := 0

timeout_ms := min({ms |
	some name in ["x-stainless-timeout", "x-stainless-read-timeout", "x-server-timeout"]
	ms := text.seconds_to_ms(input.request.headers[name])
	ms > 0
})
