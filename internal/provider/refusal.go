package provider

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// The messages are the providers' own, less their help links. The text is made up
// where no source quotes it: OpenAI's slow_down, Groq's 498, and the billing
// refusals of Groq, Azure and Mistral. Only OpenAI, Azure and Groq tell an oversize
// request from a throttle; the others answer both alike.

func (r *refusal) countsRequests() bool {
	return r.meter != tokens && r.meter != inputTokens && r.meter != outputTokens
}

// unit is the error type that OpenAI and Groq give a throttle.
func (r *refusal) unit() string {
	if r.countsRequests() {
		return "requests"
	}
	return "tokens"
}

// label names the limit as OpenAI ("min") and Groq ("minute") do.
func (r *refusal) label(minute string) string {
	switch {
	case r.meter == dailyRequests:
		return "requests per day (RPD)"
	case r.countsRequests():
		return "requests per " + minute + " (RPM)"
	}
	return "tokens per " + minute + " (TPM)"
}

// stateWait sets retry-after, and returns the sentence that says the same, unless there is no wait to state.
func (r *refusal) stateWait(h http.Header, sentence string) string {
	if r.wait == 0 {
		return ""
	}
	setInt(h, "retry-after", wholeSeconds(r.wait))
	return sentence
}

// figures sets retry-after, and returns the end of a throttle's message.
func (r *refusal) figures(h http.Header) string {
	figures := "Too many requests."
	if r.limit > 0 {
		figures = fmt.Sprintf("Limit %d, Used %d, Requested %d.", r.limit, r.used, r.requested)
	}
	return figures + r.stateWait(h, " Please try again in "+milliseconds(r.wait)+".")
}

// billing reports whether the refusal is for money, rather than for a spent day.
func (r *refusal) billing() bool { return r.class == Quota && r.meter != dailyRequests }

func openAIError(kind, code, message string) object {
	return object{"error": object{"message": message, "type": kind, "param": nil, "code": code}}
}

func openAIRefusal(h http.Header, c *call, r *refusal) (int, object) {
	where := fmt.Sprintf("for %s in organization %s on %s: ", c.model, c.openAIOrganisation(), r.label("min"))
	switch {
	case r.billing():
		return 429, openAIError("insufficient_quota", "insufficient_quota", "You exceeded your current quota, please check your plan and billing details.")
	case r.class == Overload:
		return 503, openAIError("service_unavailable_error", "server_is_overloaded", "Our servers are currently overloaded. Please try again later.")
	case r.class == Acceleration:
		return 429, openAIError("rate_limit_error", "slow_down", "Slow down.")
	case r.class == Oversize:
		return 429, openAIError(r.unit(), "rate_limit_exceeded", fmt.Sprintf(
			"Request too large %sLimit %d, Requested %d. The input or output tokens must be reduced in order to run successfully.", where, r.limit, r.requested))
	}
	return 429, openAIError(r.unit(), "rate_limit_exceeded", "Rate limit reached "+where+r.figures(h))
}

func groqRefusal(h http.Header, c *call, r *refusal) (int, object) {
	where := fmt.Sprintf("for model `%s` in organization `org_%s` service tier `on_demand` on %s: ", c.model, c.organisation()[:26], r.label("minute"))
	switch {
	case r.billing():
		return 400, openAIError("invalid_request_error", "blocked_api_access", "API access is blocked: the spend limit has been reached.")
	case r.class == Overload:
		return 498, openAIError("capacity_exceeded", "capacity_exceeded", "Flex tier capacity exceeded.")
	case r.class == Oversize:
		return 413, openAIError(r.unit(), "rate_limit_exceeded", fmt.Sprintf(
			"Request too large %sLimit %d, Requested %d, please reduce your message size and try again.", where, r.limit, r.requested))
	}
	return 429, openAIError(r.unit(), "rate_limit_exceeded", "Rate limit reached "+where+r.figures(h))
}

func azureRefusal(h http.Header, _ *call, r *refusal) (int, object) {
	failure := func(code, message string) object { return object{"error": object{"code": code, "message": message}} }
	unit := "token"
	switch {
	case r.billing(): // never a 429 on Azure
		return 403, failure("403", "Out of call volume quota for the current pricing tier.")
	case r.class == Overload:
		return 429, failure("NoCapacity", "The system is currently experiencing high demand and cannot process your request.")
	case r.class == Oversize:
		r.wait = 24 * time.Hour
	case r.countsRequests():
		unit = "call"
	}
	advice := r.stateWait(h, fmt.Sprintf(" Please retry after %d seconds.", wholeSeconds(r.wait)))
	return 429, failure("429", fmt.Sprintf("Requests to the ChatCompletions_Create Operation under Azure OpenAI API version 2024-10-21 "+
		"have exceeded %s rate limit of your current OpenAI S0 pricing tier.%s", unit, advice))
}

func anthropicRefusal(h http.Header, c *call, r *refusal) (int, object) {
	failure := func(kind, message string) object {
		return object{"type": "error", "error": object{"type": kind, "message": message}, "request_id": "req_simulated"}
	}
	if r.class == Quota {
		resumes := c.at.UTC().AddDate(0, 1, 1-c.at.UTC().Day()).Format("2006-01-02")
		body := failure("rate_limit_error", "You have reached your API usage limits: your organization has crossed its monthly API usage threshold, "+
			"set based on your organization's API tier. You will regain access on "+resumes+" at 00:00 UTC.")
		body["error"].(object)["details"] = object{"error_code": "enforced_spend_limit_reached"}
		return 429, body
	}
	h.Set("x-should-retry", "true")
	if r.class == Overload {
		return 529, failure("overloaded_error", "Overloaded")
	}
	r.stateWait(h, "")
	if r.limit == 0 && r.class == Throttle {
		return 429, failure("rate_limit_error", "Too many requests. Please try again later.")
	}
	if r.class == Acceleration {
		return 429, failure("rate_limit_error", "This request would exceed your organization's maximum usage increase rate for input tokens per minute")
	}
	unit := "requests"
	if !r.countsRequests() {
		unit = map[meter]string{inputTokens: "input tokens", outputTokens: "output tokens"}[r.meter]
	}
	return 429, failure("rate_limit_error", fmt.Sprintf("This request would exceed the rate limit for your organization (%s) of %s %s per minute. "+
		"You can see the response headers for current usage. Please reduce the prompt length or the maximum tokens requested, or try again later.",
		c.anthropicOrganisation(), thousands(r.limit), unit))
}

func thousands(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

func geminiRefusal(_ http.Header, c *call, r *refusal) (int, object) {
	failure := func(code int, status, message string) object {
		return object{"code": code, "status": status, "message": message}
	}
	switch {
	case r.billing():
		return 429, object{"error": failure(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")}
	case r.class == Overload:
		return 503, object{"error": failure(503, "UNAVAILABLE", "This model is currently experiencing high demand. Spikes in demand are usually temporary. Please try again later.")}
	case r.class == Acceleration || r.limit == 0 || r.wait == 0:
		return 429, object{"error": failure(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota).")}
	}
	metric, id := "generate_requests_per_model", "GenerateRequestsPerMinutePerProjectPerModel"
	switch r.meter {
	case dailyRequests:
		metric, id = "generate_requests_per_model_per_day", "GenerateRequestsPerDayPerProjectPerModel"
	case tokens:
		metric, id = "generate_content_paid_tier_input_token_count", "GenerateContentPaidTierInputTokensPerModelPerMinute"
	}
	metric = "generativelanguage.googleapis.com/" + metric
	seconds := min(r.wait.Seconds(), 59) // under a minute even for a spent day
	body := failure(429, "RESOURCE_EXHAUSTED", fmt.Sprintf("You exceeded your current quota, please check your plan and billing details. \n"+
		"* Quota exceeded for metric: %s, limit: %d\nPlease retry in %.9fs.", metric, r.limit, seconds))
	body["details"] = []object{
		{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": []object{{
			"quotaMetric": metric, "quotaId": id, "quotaValue": strconv.FormatInt(r.limit, 10),
			"quotaDimensions": object{"location": "global", "model": c.model},
		}}},
		{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": fmt.Sprintf("%ds", int(seconds))},
	}
	return 429, object{"error": body}
}

const awsErrorType = "x-amzn-errortype"

func bedrockRefusal(h http.Header, _ *call, r *refusal) (int, object) {
	status, kind, what := 429, "ThrottlingException", r.unit()
	switch r.class {
	case Quota:
		what = "tokens per day"
	case Overload:
		status, kind, what = 503, "ServiceUnavailableException", "connections"
	}
	h.Set(awsErrorType, kind)
	return status, object{"message": "Too many " + what + ", please wait before trying again."}
}

func mistralRefusal(_ http.Header, _ *call, r *refusal) (int, object) {
	failure := func(kind string, code any, message string) object {
		return object{"object": "error", "message": message, "type": kind, "param": nil, "code": code}
	}
	switch r.class {
	case Quota:
		return 402, failure("payment_required", nil, "Payment required.")
	case Overload:
		return 429, failure("invalid_request_error", nil, "Service tier capacity exceeded for this model.")
	}
	return 429, failure("rate_limited", "1300", "Rate limit exceeded")
}
