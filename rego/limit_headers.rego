# How providers spell their limits, in families that providers.rego names.
# To add a family, define limit_headers["NAME"] in a new file of this package.
#
#   meter                    requests, tokens, input-tokens or output-tokens.
#   limit, remaining, reset  Header names. A reset is read by its form: a duration, seconds, an epoch or a date.
#   window_ms                The span of the limit, if known.
#   window_header            A header that gives the span in seconds.
#   rounding                 The remainder is rounded to this.
#   refills                  The reset is when a steadily refilled bucket is full again.
package llmlimit.tables

minute_ms := 60000

day_ms := 86400000

# A spelling whose three headers differ only where the pattern has a *.
spelling(meter, pattern, details) := object.union(
	{
		"meter": meter,
		"limit": replace(pattern, "*", "limit"),
		"remaining": replace(pattern, "*", "remaining"),
		"reset": replace(pattern, "*", "reset"),
	},
	details,
)

steady_minute := {"window_ms": minute_ms, "refills": true}

steady_thousands := {"window_ms": minute_ms, "refills": true, "rounding": 1000}

# OpenAI's documentation. xAI sends the same, without the resets.
limit_headers["openai"] := [
	spelling("requests", "x-ratelimit-*-requests", steady_minute),
	spelling("tokens", "x-ratelimit-*-tokens", steady_minute),
]

# The same: a project's limits inside its organisation's.
limit_headers["openai-project"] := [
	spelling("requests", "x-ratelimit-*-project-requests", steady_minute),
	spelling("tokens", "x-ratelimit-*-project-tokens", steady_minute),
]

# Recorded Azure traffic.
limit_headers["azure"] := [
	spelling("requests", "x-ratelimit-*-requests", {"window_ms": minute_ms, "window_header": "x-ratelimit-renewalperiod-requests"}),
	spelling("tokens", "x-ratelimit-*-tokens", {"window_ms": minute_ms, "window_header": "x-ratelimit-renewalperiod-tokens"}),
]

# A public report of an Azure 429.
limit_headers["azure-hyphenated"] := [spelling("tokens", "x-rate-limit-*-tokens", {"window_ms": minute_ms})]

# OpenAI's names from an unknown server, which may be Azure or another llmlimit.
limit_headers["compatible"] := array.concat(
	[object.union(entry, {"refills": true}) | some entry in limit_headers.azure],
	[
		spelling("input-tokens", "x-ratelimit-*-input-tokens", steady_minute),
		spelling("output-tokens", "x-ratelimit-*-output-tokens", steady_minute),
	],
)

# Groq's documentation: OpenAI's names, but requests are per day.
limit_headers["groq"] := [
	spelling("requests", "x-ratelimit-*-requests", {"window_ms": day_ms, "refills": true}),
	spelling("tokens", "x-ratelimit-*-tokens", steady_minute),
]

# Anthropic's documentation.
limit_headers["anthropic"] := [
	spelling("requests", "anthropic-ratelimit-requests-*", steady_minute),
	spelling("tokens", "anthropic-ratelimit-tokens-*", steady_thousands),
	spelling("input-tokens", "anthropic-ratelimit-input-tokens-*", steady_thousands),
	spelling("output-tokens", "anthropic-ratelimit-output-tokens-*", steady_thousands),
]

# The same. anthropic-priority-* is left out: a call beyond that
# capacity is served at the standard tier, so it limits nothing.
limit_headers["anthropic-fast"] := [
	spelling("input-tokens", "anthropic-fast-input-tokens-*", steady_thousands),
	spelling("output-tokens", "anthropic-fast-output-tokens-*", steady_thousands),
]

# Recorded Mistral traffic. The last two are older names.
limit_headers["mistral"] := [
	spelling("requests", "x-ratelimit-*-req-minute", {"window_ms": minute_ms}),
	spelling("tokens", "x-ratelimit-*-tokens-minute", {"window_ms": minute_ms}),
	spelling("tokens", "x-ratelimit-*-tokens-month", {"window_ms": 30 * day_ms}),
	spelling("tokens", "ratelimitbysize-*", {"window_ms": minute_ms}),
]

# Recorded Cerebras traffic, and public clients of SambaNova. Cerebras spells a minute's tokens as Mistral does.
limit_headers["cerebras"] := [
	spelling("requests", "x-ratelimit-*-requests-minute", {"window_ms": minute_ms}),
	spelling("requests", "x-ratelimit-*-requests-hour", {"window_ms": 60 * minute_ms}),
	spelling("requests", "x-ratelimit-*-requests-day", {"window_ms": day_ms}),
	spelling("tokens", "x-ratelimit-*-tokens-hour", {"window_ms": 60 * minute_ms}),
	spelling("tokens", "x-ratelimit-*-tokens-day", {"window_ms": day_ms}),
]

# One version of Fireworks' guide calls these per second, but recorded figures are those of its minute.
limit_headers["fireworks"] := [
	spelling("input-tokens", "x-ratelimit-*-tokens-prompt", {"window_ms": minute_ms}),
	spelling("input-tokens", "x-ratelimit-*-tokens-cache-adjusted-prompt", {"window_ms": minute_ms}),
	spelling("output-tokens", "x-ratelimit-*-tokens-generated", {"window_ms": minute_ms}),
]

# Together's documentation. Its name for requests is everyone's, so only its host tells the window.
limit_headers["together"] := [spelling("requests", "x-ratelimit-*", {"window_ms": 1000})]

limit_headers["together-tokens"] := [spelling("tokens", "x-tokenlimit-*", {"window_ms": 1000})]

# Public reports from OpenRouter, and Kimi's documentation. These headers name no window.
limit_headers["bare"] := [spelling("requests", "x-ratelimit-*", {})]
