# Which provider a call is for: by a pin, else by its host, else by its endpoint and headers.
package llmlimit.identify

import data.llmlimit.clients
import data.llmlimit.tables
import data.llmlimit.text

provider := name if {
	name := known
	name != "none"
} else := guessed if {
	not known
}

# The provider is a guess from an endpoint that other services use too.
is_guess if {
	not known
	endpoint.evidence == "model"
	not from_llm_client
}

is_guess if {
	not serves_only_llms # first, so that a provider's own host is decided without the endpoint
	endpoint.evidence == "body"
	not from_llm_client
}

serves_only_llms if {
	pinned_host(input.request.host)
} else if {
	host_owner("hosts", input.request.host)
} else if {
	compatible_host
}

known := name if {
	name := pinned_host(input.request.host)
} else := data.config.provider if {
	data.config.provider != ""
	endpoint
} else := name if {
	name := host_owner("hosts", input.request.host)
} else := name if {
	endpoint
	name := host_owner("shared_hosts", input.request.host)
} else := likeliest if {
	compatible_host
}

# The provider whose host has a POST to a path with no row. That may be a new API, or no LLM's at all.
unknown_path_owner := name if {
	name := host_owner("shared_hosts", input.request.host)
	not endpoint
	upper(input.request.method) == "POST"
	not pinned_host(input.request.host)
}

compatible_host := [entry |
	some entry in tables.compatible_hosts
	some pattern in entry.hosts
	text.glob_matches(pattern, input.request.host)
][0]

endpoint := tables.endpoints[input.request.endpoint]

# Where several globs match a host, the longest wins.
pinned_host(host) := max({[count(pattern), name] |
	some pattern, name in data.config.hosts
	text.glob_matches(pattern, host)
})[1]

host_owner(field, host) := max({[count(pattern), entry.name] |
	some entry in tables.providers
	some pattern in entry[field]
	text.glob_matches(pattern, trim_suffix(host, "."))
})[1]

guessed := likeliest if {
	endpoint.evidence in {"path", "model", "body"}
	path_fits
}

guessed := likeliest if {
	endpoint.evidence == "client"
	from_llm_client
}

path_fits if {
	not endpoint.path_marks
} else if {
	from_llm_client
} else if {
	some mark in endpoint.path_marks
	contains(lower(input.request.path), mark)
}

likeliest := "vertex" if {
	endpoint.provider == "gemini"
	input.request.credentials.authorization # Gemini's own API takes a key, not an OAuth token.
	not input.request.credentials["x-goog-api-key"]
	not input.request.credentials.query
} else := endpoint.provider if {
	endpoint.provider
} else := name if {
	input.request.endpoint == "sessions"
	name := [name | some mark, name in live_providers; contains(input.request.path, mark)][0]
} else := "sagemaker" if {
	input.request.endpoint == "invocations"
	input.request.credentials.sigv4
} else := "bedrock" if {
	input.request.credentials.sigv4
} else := "azure" if {
	input.request.credentials["api-key"]
} else := clients.row.provider if {
	clients.row.provider
} else := "anthropic-compatible" if {
	speaks_anthropic
} else := "openai-compatible"

live_providers := {"/ws/google.ai.generativelanguage.": "gemini", "/ws/google.cloud.aiplatform.": "vertex"}

speaks_anthropic if input.request.endpoint in {"messages", "count_tokens"}

speaks_anthropic if {
	input.request.endpoint in {"models", "files", "batches", "moderations", "stored", "resources", "jobs"}
	input.request.headers["anthropic-version"]
}

from_llm_client if {
	input.request.headers["anthropic-version"]
} else if {
	clients.row
	not clients.row.general
}

# A provider's row, with the defaults filled in. A name with no row gets the defaults.
row(name) := object.union(tables.provider_defaults, object.get(rows, name, {}))

rows := {entry.name: entry | some entry in tables.providers}

limit_headers(name) := [spelling |
	some family in header_families(name)
	some spelling in tables.limit_headers[family]
]

header_families(name) := families if {
	families := compatible_host.limit_headers
	tables.limit_headers[families[0]] # A policy's own copy of limit_headers.rego may lack it.
} else := row(name).limit_headers
