# How long to wait after a refusal.
#
# The built-in rules only pick a wait, and compare it with whole seconds. policy/rounding.go relies on that.
package llmlimit.waits

import data.llmlimit.quotations

minute_ms := 60000

# A throttle with a longer wait is a quota in all but name.
longest_throttle_ms := 600000

# The wait that the provider states in any way, or 0.
default stated_ms := 0

stated_ms := ms if {
	ms := named_ms
} else := ms if {
	input.response.headers["anthropic-ratelimit-unified-status"] == "rejected"
	ms := input.response.waits.plan_reset
} else := max({meter.reset_ms | some meter in input.response.limits; spent(meter)})

# A wait that is named as one. Headers come first, because they are what an SDK
# would obey. Google's retryDelay drops the fraction that its message keeps.
named_ms := ms if {
	ms := input.response.waits.retry_after_ms
	ms > 0
} else := ms if {
	ms := input.response.waits.retry_after
	ms > 0
} else := ms if {
	ms := input.response.waits.amz_retry_after
	ms > 0
} else := ms if {
	ms := max([message_ms, details_ms])
	ms > 0
}

default message_ms := 0

message_ms := input.response.waits.message if not quotes_figures

quotes_figures if {
	input.response.waits.message
	quotations.hides_figures(input.response.error.words)
}

default details_ms := 0

details_ms := input.response.waits.details

# Only a spent meter's reset is a wait. Azure has sent the reset alone.
spent(meter) if meter.remaining == 0

spent(meter) if {
	not meter.remaining
	not meter.limit
}

# The wait on each try where the provider names none. The filter adds jitter.
# Most SDKs retry twice, and their own 1.5 s in all frees little of a minute's budget.
backoffs_ms := {
	"throttle": [1000, 4000, 20000, 30000],
	"acceleration": [2000, 4000, 20000, 30000],
	"overload": [1000, 4000, 10000, 30000],
}

default backoff_ms := 0

backoff_ms := steps[min([attempt, count(steps) - 1])] if {
	data.llmlimit.retry
	steps := object.get(backoffs_ms, data.llmlimit.class, backoffs_ms.throttle)
}

default attempt := 0

attempt := input.client.attempt
