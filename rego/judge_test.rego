# Whole refusals, one for each rule, are in testdata/refusals.jsonl.
package llmlimit.judge_test

import data.llmlimit.stage
import data.llmlimit.tables

verdict(response) := answer if {
	answer := stage.judge with input as {"provider": "openai-compatible", "response": response}
}

test_a_bare_429 if {
	verdict({"status": 429}) == {
		"class": "throttle", "reason": "rate-limit", "retry": true, "wait_ms": 0,
		"wait_is_override": false, "backoff_ms": 1000, "status": 0, "one_request": false,
		"counts_tokens": false, "per_minute": 0,
	}
}

test_statuses_alone[status] if {
	some status, class in {200: "none", 400: "none", 401: "none", 402: "quota", 413: "none", 500: "none", 502: "none", 503: "overload", 529: "overload"}
	verdict({"status": status, "waits": {"retry_after": 5000}}).class == class
}

spent := {"requests": {"limit": 5, "remaining": 0, "reset_ms": 9000}, "tokens": {"limit": 900, "remaining": 1, "reset_ms": 50000}}

test_the_choice_of_wait[name] if {
	some name, [response, ms] in {
		"milliseconds first": [{"waits": {"retry_after_ms": 1200, "retry_after": 2000, "message": 3000}}, 1200],
		"then seconds": [{"waits": {"retry_after": 2000, "message": 3000}, "limits": spent}, 2000],
		"then AWS's": [{"waits": {"amz_retry_after": 700, "message": 3000}}, 700],
		"the longer of message and details": [{"waits": {"message": 7400, "details": 7000}}, 7400],
		"details alone": [{"waits": {"details": 7000}}, 7000],
		"a spent meter's reset": [{"limits": spent}, 9000],
		"the later of two": [{"limits": object.union(spent, {"tokens": {"remaining": 0}})}, 50000],
		"no reset of a meter with room": [{"limits": {"tokens": spent.tokens}}, 0],
		"no reset on overload": [{"status": 503, "limits": spent}, 0],
		"a quota's long wait": [{"status": 402, "waits": {"retry_after": 3600000}}, 3600000],
		"not a quota's short one": [{"status": 402, "waits": {"details": 20000}}, 0],
		"none on oversize": [{"waits": {"message": 5000}, "error": {"limit": 10, "requested": 11}}, 0],
	}
	verdict(object.union({"status": 429}, response)).wait_ms == ms
}

test_ten_minutes_is_the_longest_throttle[ms] if {
	some ms, class in {600000: "throttle", 600001: "quota"}
	verdict({"status": 429, "waits": {"retry_after": ms}}).class == class
	verdict({"status": 429, "local": {"class": "throttle", "reason": "team rpd", "wait_ms": ms}}).class == class
}

test_a_local_refusal_stands if {
	got := verdict({"status": 429, "local": {"class": "overload", "reason": "cooldown", "wait_ms": 700000}})
	[got.class, got.reason, got.retry, got.wait_ms] == ["overload", "cooldown", true, 700000]
	verdict({"status": 429, "limits": spent, "local": {"class": "throttle", "reason": "queue"}}).wait_ms == 0
}

test_backoff_grows_to_a_ceiling[attempt] if {
	some attempt, ms in {0: 1000, 1: 4000, 3: 30000, 50: 30000}
	stage.judge.backoff_ms == ms with input as {"client": {"attempt": attempt}, "response": {"status": 529}}
}

test_only_a_replaceable_error_gets_a_status[code] if {
	some code, status in {"rate_limit_error": 429, "insufficient_quota": 429, "overloaded_error": 503, "api_error": 0}
	verdict({"status": 200, "replaceable": true, "error": {"code": code}}).status == status
	verdict({"status": 200, "error": {"code": code}}).status == 0
}

test_one_request[words] if {
	some words, want in {"request too large for gpt-#o": true, "you can only afford #": true, "insufficient balance": false}
	verdict({"status": 429, "error": {"words": words}}).one_request == want
}

test_what_has_run_out[words] if {
	some words, [status, reason] in {
		"the team's wallet is empty": [403, "balance"],
		"you have hit the budget for this key": [400, "spend-limit"],
		"daily image count exceeded": [429, "daily-limit"],
		"your weekly (#-day) cap was reached": [429, "allowance"],
		"your membership has ended": [403, "allowance"],
		"本套餐已过期": [403, "allowance"],
		"积分已耗尽": [500, "balance"],
		"you've reached the cap on simultaneous calls": [403, "concurrency"],
		"too fast: rpm exceeded": [403, "rate-limit"],
		"concurrency exceeds what your balance allows": [429, "concurrency"],
		"rate limit exceeded, buy credits for more": [429, "rate-limit"],
		"plan rate limit reached": [429, "rate-limit"],
		"you exceeded the thinking budget": [400, "none"],
		"load balancer reached no backend": [502, "none"],
		"the key has expired. see your plan": [401, "none"],
		"tool schema says credits exceeded": [400, "none"],
		"your input 'credits are used up' is not valid": [400, "none"],
	}
	data.llmlimit.refusal.reason == reason with input.response as {"status": status, "error": {"words": words}}
}

test_the_window_that_is_meant[words] if {
	some words, reason in {
		"requests per minute exceeded. upgrade for # per day": "rate-limit",
		"requests per minute exceeded. requests per day exceeded": "daily-limit",
		"slow down, this is not your usage limit": "rate-limit",
		"rate limit hit, resets #:#pm": "allowance",
		"request frequency is limited. write to us to restore access": "allowance",
	}
	data.llmlimit.refusal.reason == reason with input.response as {"status": 429, "error": {"words": words}}
}

test_an_allowance_that_is_back_within_a_minute_is_a_throttle[name] if {
	some name, [type, ms, class] in {
		"soon": ["", 30000, "throttle"],
		"later": ["", 90000, "quota"],
		"Google's": ["RESOURCE_EXHAUSTED", 30000, "quota"],
	}
	verdict({"status": 429, "waits": {"message": ms}, "error": {"type": type, "words": "hourly cap reached"}}).class == class
}

test_a_quota_lasts_unless_it_comes_as_a_429[status] if {
	some status, class in {403: "quota", 429: "throttle"}
	verdict({"status": status, "error": {"words": "out of call quota"}}).class == class
	verdict({"status": status, "error": {"code": "FileQuotaExceeded"}}).class == class
}

test_a_context_error_is_none_under_any_status[status] if {
	some status in [400, 429, 500, 503]
	verdict({"status": status, "error": {"words": "the maximum context length is # tokens"}}).class == "none"
}

phrase_rows := array.concat(array.concat(tables.overriding_phrases, tables.phrases), tables.denying_phrases)

all_phrases := {phrase |
	some entry in phrase_rows
	some kind in ["sure", "loose", "spent"]
	some phrase in entry[kind]
}

# TestNoEchoedPhraseIsARefusal, in Go, tries every phrase. Here that would near OPA's time limit.
test_an_echoed_phrase_is_never_a_refusal[words] if {
	some words in [
		"invalid value: 'insufficient balance'",
		"the model overloaded does not exist",
		"your input `credits exhausted` is too long",
	]
	verdict({"status": 400, "error": {"words": words}}).class == "none"
}

# Words are in lower case and hold no digits, so any other phrase could never match.
test_phrases_are_written_as_words if {
	every phrase in all_phrases {
		phrase == lower(phrase)
		not regex.match(`[0-9]`, phrase)
	}
}

test_every_mark_names_a_reason if {
	rows := [data.llmlimit.identify.row(name) | some name in stage.providers]
	named := union({
		{entry.reason | some entry in phrase_rows},
		{entry.means | some entry in tables.code_stems},
		{value | some table in [tables.codes, tables.statuses]; some value in table},
		{value | some row in rows; some table in [row.codes, row.statuses]; some value in table},
		{entry.reason | some row in rows; some entry in row.phrases},
	})
	every value in named {
		value in ((object.keys(tables.reasons) | object.keys(tables.statuses)) | {400})
	}
}

test_later_decisions_build_on_a_custom_class if {
	got := verdict({"status": 500, "waits": {"retry_after": 4000}}) with data.llmlimit.custom.class as "overload"
	[got.class, got.reason, got.retry, got.wait_ms] == ["overload", "policy", true, 4000]
}

test_a_custom_false_wins if {
	verdict({"status": 429}).retry == false with data.llmlimit.custom.retry as false
}

test_a_custom_wait_is_marked if {
	got := verdict({"status": 429}) with data.llmlimit.custom.wait_ms as 250
	[got.wait_ms, got.wait_is_override] == [250, true]
}

test_a_custom_status_wins if {
	verdict({"status": 429}).status == 402 with data.llmlimit.custom.status as 402
}
