package rego_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

func TestQuotedWordsChangeNoVerdict(t *testing.T) {
	engine := builtinEngine(t)
	phrases := query[[]string](t, `data.llmlimit.judge_test.all_phrases`)
	phrases = append(phrases, "Limit 0", "Limit 10, Requested 20", "try again in 3 days", `it's "over": insufficient balance`)
	frames := []string{
		`error parsing tool call: raw='{"query":"%s"'`,
		`Failed to parse input at pos 0: %s`,
		`Tool lookup_account failed with %s`,
		`MCP server 'crm' returned 402: {"error":{"message":"%s"}}`,
		`Error while downloading https://files.example/a.png: %s`,
		`Could not continue after "the %s" in step 2`,
		"No such voice `the %s`",
		`Cannot continue from 'and then %s`,
		`无法处理“说 %s”`,
		`litellm.APIError: {"error":{"message":"error parsing tool call: %s"}}`,
	}
	for i, phrase := range phrases {
		for j, frame := range frames {
			statuses := []int{400, 403, 424, 429, 500, 502, 503}
			status := statuses[(i+j)%len(statuses)]
			_, want := judge(t, engine, saying(status, "No."))
			message := fmt.Sprintf(frame, "exceeded "+phrase)
			if _, got := judge(t, engine, saying(status, message)); got.Reason != want.Reason || got.Wait != 0 {
				t.Errorf("%d %s: got %+v, want %+v", status, message, got, want)
			}
		}
	}
}

func TestAServersOwnWordsCountBesideAQuotation(t *testing.T) {
	engine := builtinEngine(t)
	for _, c := range []struct {
		status  int
		message string
		class   policy.Class
		wait    time.Duration
	}{
		{500, `Step 3 of the workflow stopped: the invoice is overdue`, policy.ClassNone, 0},
		{500, `KeyError: 'overdue'`, policy.ClassNone, 0},
		{500, `Bad row {"message":"insufficient funds"}`, policy.ClassNone, 0},
		{500, `Upstream error: the model is overloaded`, policy.ClassOverload, 0},
		{500, `upstream error: {"error": {"message": "Insufficient balance"}}`, policy.ClassQuota, 0},
		{500, `Error code: 429 - {'error': {'message': 'Rate limit reached. Try again in 4s.'}}`, policy.ClassThrottle, 4 * time.Second},
		{500, `Model 'my large model' is overloaded`, policy.ClassOverload, 0},
		{403, `The team was suspended: insufficient balance`, policy.ClassQuota, 0},
		{429, `Error: "Insufficient balance for this call"`, policy.ClassQuota, 0},
		{429, `Route 7 gave up on {"error":{"code":"insufficient_quota"}}`, policy.ClassQuota, 0},
		{429, "Model `m-1` has reached its daily limit for user `u-2`", policy.ClassQuota, 0},
		{429, "Rate limit reached for model `daily-3`. Try again in 2s.", policy.ClassThrottle, 2 * time.Second},
		{429, `Too many tool calls. Try again in 2s.`, policy.ClassThrottle, 2 * time.Second},
		{429, `Quota exceeded for quota metric 'Requests' and limit 'Requests per day' for consumer 'project:1'.`, policy.ClassQuota, 0},
	} {
		if _, got := judge(t, engine, saying(c.status, c.message)); got.Class != c.class || got.Wait != c.wait {
			t.Errorf("%d %s: got %+v, want %s and %v", c.status, c.message, got, c.class, c.wait)
		}
	}
}

func TestAFailedServerCanQuoteWithNoColon(t *testing.T) {
	engine := builtinEngine(t)
	for _, message := range []string{
		"could not parse <tool_call>list overdue invoices</tool_call>",
		"tool call failed - insufficient balance",
		"Error executing tool get_balance. Insufficient balance",
	} {
		if _, v := judge(t, engine, saying(500, message)); v.Class != policy.ClassNone {
			t.Errorf("%q is judged %s", message, v.Class)
		}
	}
}
