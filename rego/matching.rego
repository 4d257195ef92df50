# Which limits apply to a call. The filter itself checks match.tenant, match.key,
# match.path and match.upstream, because a rule that read those would run for every caller.
# It also checks match.endpoint and each key that has an exclusion, so that older plans honour them.
package llmlimit.matching

import data.llmlimit.index
import data.llmlimit.text

# Positions in the configuration's list.
plain := index.unconditional | {position | some scope in scopes; some position in limits_of(scope)}

scopes := index.unfiled | {scope |
	some field in index.fields
	some scope in index.find(field, lower(value_of(field)))
	fits_but_for_model(index.scopes[scope])
}

value_of("provider") := input.provider

value_of("host") := host

value_of("route") := route

value_of(field) := input.request.headers[lower(substring(field, 1, -1))] if startswith(field, ":")

limits_of(scope) := object.get(index.for_any_model, scope, set()) | by_model(scope)

by_model(scope) := set() if {
	not index.for_some_models[scope]
} else := index.for_some_models[scope] if {
	input.request.model_doubtful
} else := index.find(scope, lower(model))

# What is no collection is left for the filter to report.
custom := data.llmlimit.custom.limits if {
	not type_name(data.llmlimit.custom.limits) in {"array", "set", "object"}
} else := [limit | some limit in data.llmlimit.custom.limits; applies(lower_keys(limit))]

# The model comes last: a limit that is ruled out without it does not wait for the body.
applies(limit) if {
	match := without_marked(lower_keys(object.get(limit, "match", {})))
	fits_but_for_model(match)
	model_fits(match)
}

fits_but_for_model(match) if {
	provider_fits(match)
	host_fits(match)
	route_fits(match)
	headers_fit(match)
}

provider_fits(match) if not match.provider

provider_fits(match) if any_glob(match.provider, input.provider)

host_fits(match) if not match.host

host_fits(match) if {
	patterns := match.host
	any_glob(patterns, host)
}

route_fits(match) if not match.route

route_fits(match) if {
	patterns := match.route
	any_glob(patterns, route)
}

headers_fit(match) if {
	every name, patterns in object.get(match, "headers", {}) {
		any_glob(patterns, input.request.headers[lower(name)])
	}
}

# The filter has already taken such keys out of the configuration's limits.
without_marked(match) := object.union(unmarked(object.remove(match, ["headers"])), {"headers": headers}) if {
	headers := unmarked(object.get(match, "headers", {}))
}

unmarked(conditions) := {name: patterns | some name, patterns in conditions; not has_mark(patterns)}

has_mark(patterns) if {
	some pattern in as_list(patterns)
	is_string(pattern)
	strings.any_prefix_match(trim_space(pattern), ["!", `\!`])
}

model_fits(match) if not match.model

model_fits(match) if {
	patterns := match.model
	model_in(patterns)
}

# A model that cannot be read could be any, so it is never a way round a limit.
model_in(patterns) if {
	input.request.model_doubtful
} else if {
	any_glob(patterns, model)
}

default host := ""

host := trim_suffix(input.request.host, ".")

default route := ""

route := input.route

default model := ""

model := input.request.model

# A custom limit may write keys in any case, one pattern without a list, and a
# number without quotes. What is not an object is left for the filter to report.
lower_keys(fields) := {lower(name): value | some name, value in fields; is_string(name)}

any_glob(patterns, value) if {
	some pattern in as_list(patterns)
	text.glob_matches(as_text(pattern), value)
}

as_list(value) := value if {
	type_name(value) in {"array", "set"}
} else := [value]

as_text(value) := value if {
	is_string(value)
} else := json.marshal(value)
