package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/demo/crowd"
	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// These are upstreams whose refusals say nothing of other calls, met by real SDKs.
// TestNeverWorse in internal/simulate tries many more.

func faultyUpstreams(t *testing.T) {
	faulty := func(name string, s sdk.Name, calls int, fault provider.Fault) *contest {
		scenario := crowd.Limited(s, 0, crowd.Scattered(calls, 20*time.Second))
		scenario.Provider.Limits, scenario.Provider.Faults = provider.Limits{RPM: 10_000}, []provider.Fault{fault}
		return newContest(name, "", scenario)
	}
	random := faulty("random-429", sdk.GoOpenAI, 600, provider.Fault{Class: provider.Throttle, Share: 0.1})
	slow := faulty("bad-backend", sdk.NodeOpenAI, 100, provider.Fault{Class: provider.Throttle, Share: 0.25, Wait: 20 * time.Second, Spent: true})
	spent := faulty("backend-on-spent-quota", sdk.GoOpenAI, 100, provider.Fault{Class: provider.Quota, Share: 0.25})
	play(t, 0, pacingPatience, random, slow, spent)
	// Chance decides which calls meet a fault three times. But a call may fail only by what the provider did to it.
	for _, c := range []*contest{random, slow} {
		c.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
			within(t, "tries that the filter refused", float64(p.Tries-got.Received), 0, 0)
			within(t, "succeeded/calls", ratio(got.Succeeded, got.Calls), 0.92, 1)
		})
	}
	spent.judge(t, func(t *testing.T, _ *paced, got crowd.Figures) {
		within(t, "attempts upstream/calls", ratio(got.Received, got.Calls), 1, 1)
		within(t, "failed/refused upstream", ratio(got.Calls-got.Succeeded, got.Refused), 1, 1)
	})
}

// refusingSome refuses the requests whose body has the mark, and passes the rest to a provider with no limits.
func refusingSome(mark string, refusal canned) http.Handler {
	next := unlimited()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if strings.Contains(string(body), mark) {
			refusal.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func oneKindOfCallRefused(t *testing.T) {
	const zeroLimit = `{"type":"error","error":{"type":"rate_limit_error","message":"This request would exceed your organization's rate limit of 0 input tokens per minute."}}`
	const overBudget = `{"error":{"type":"budget_exceeded","message":"ExceededBudget: End User=first over budget."}}`
	for name, c := range map[string]struct {
		sdk            sdk.Name
		refused, other map[string]string
		refusal        canned
		pairs          int
	}{
		"end-user-over-budget": {sdk.GoOpenAI, map[string]string{"user": "marked"}, map[string]string{"user": "second"}, canned{400, nil, overBudget}, 100},
		"no-fast-mode":         {sdk.GoAnthropic, map[string]string{"speed": "marked"}, nil, canned{429, nil, zeroLimit}, 20},
		"fast-mode-throttled":  {sdk.GoAnthropic, map[string]string{"speed": "marked"}, nil, canned{429, rig.Header{"retry-after": "45"}, "{}"}, 20},
	} {
		upstream := refusingSome("marked", c.refusal)
		direct := httptest.NewServer(upstream)
		t.Cleanup(direct.Close)
		urls := map[string]string{"no filter": direct.URL}
		for _, target := range pacingTargets() {
			urls[target.String()] = rig.Start(t, rig.Setup{Target: target, Upstream: upstream}).URL
		}
		for through, url := range urls {
			served := 0
			for range c.pairs {
				call := sdk.Call{SDK: c.sdk, URL: url, Key: "sk-shared", Model: "simulated", Prompt: "Hello", MaxTokens: 16, NoRetries: true}
				for _, call.Members = range []map[string]string{c.refused, c.other} {
					outcomes, err := sdk.Run(t.Context(), []sdk.Call{call}, nil)
					if err != nil {
						t.Fatal(err)
					}
					if outcomes[0].Error == "" {
						served++
					}
				}
			}
			within(t, fmt.Sprintf("%s/%s: the other calls served", name, through), float64(served), float64(c.pairs), float64(c.pairs))
		}
	}
}
