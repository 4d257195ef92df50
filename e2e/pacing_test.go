package e2e

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/demo/crowd"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// These are the goals of pacing, with real SDKs at their default retries and on the
// real clock. internal/simulate holds the same goals to many more settings.

const pacingPatience = 3 * time.Minute

var noBound = math.Inf(1)

// TestPacingBurst runs alone, since it is timed to within three seconds.
func TestPacingBurst(t *testing.T) {
	contests := []*contest{
		newContest("openai", "", crowd.Burst(sdk.PythonOpenAI, 20)),
		newContest("anthropic", "", crowd.Burst(sdk.PythonAnthropic, 20)),
	}
	play(t, time.Second, pacingPatience, contests...)
	for _, c := range contests {
		c.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
			p.wantNoFailure(t)
			within(t, "time/ideal", ratio(got.Took, p.Ideal()), 0.99, 1.15)
			within(t, "refused after the first wave/calls", ratio(got.AfterFirstWave, got.Calls), 0, 0.15)
		})
	}
}

// TestPacing runs goals that mostly sleep beside each other, but beside no other test.
func TestPacing(t *testing.T) {
	for name, goal := range map[string]func(*testing.T){
		"Overdemand": overdemand, "SpentQuota": spentQuota, "Overload": overload, "NoHarm": noHarm,
		"Follows": follows, "OtherClients": otherClients, "Shares": shares, "RetryInProxy": retryInProxy,
		"NoRetries": noRetries, "NoHeaders": noHeaders, "FaultyUpstreams": faultyUpstreams, "OneKindOfCallRefused": oneKindOfCallRefused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			goal(t)
		})
	}
}

func overdemand(t *testing.T) {
	c := newContest("openai", "", crowd.Limited(sdk.NodeOpenAI, crowd.NearlyEmpty, crowd.Steady(1.3, 15*time.Second)))
	play(t, 0, pacingPatience, c)
	c.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
		p.wantNoFailure(t)
		within(t, "refusals/unfiltered", ratio(got.Refused, c.without.Figures().Refused), 0, 0.25)
	})
}

func spentQuota(t *testing.T) {
	contests := []*contest{
		newContest("openai", "", crowd.SpentQuota(sdk.PythonOpenAI)),
		newContest("anthropic", "", crowd.SpentQuota(sdk.GoAnthropic)),
	}
	play(t, time.Second, pacingPatience, contests...)
	for _, c := range contests {
		c.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
			within(t, "retries", float64(p.Tries-got.Calls), 0, 0)
			within(t, "sent upstream/calls", ratio(got.Received, got.Calls), 1, 1)
		})
	}
}

func overload(t *testing.T) {
	c := newContest("anthropic", "", crowd.Overload(sdk.PythonAnthropic))
	play(t, time.Second, pacingPatience, c)
	c.judge(t, func(t *testing.T, _ *paced, got crowd.Figures) {
		within(t, "succeeded/calls", ratio(got.Succeeded, got.Calls), 0.95, 1)
	})
}

func noHarm(t *testing.T) {
	c := newContest("anthropic", "", crowd.Limited(sdk.GoAnthropic, 0.5, crowd.Steady(0.7, 20*time.Second)))
	play(t, 0, pacingPatience, c)
	c.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
		p.wantNoFailure(t)
		within(t, "retries", float64(p.Tries-got.Calls), 0, 0)
		// A real clock cannot tell a rare hold from a busy machine. The virtual one sees any.
		var delays []time.Duration
		for i, r := range p.Upstream.Records()[:min(got.Received, got.Calls)] {
			delays = append(delays, r.Arrived.Sub(p.Start)-p.Arrivals[i])
		}
		slices.Sort(delays)
		within(t, "delay of three calls in four, in s", delays[len(delays)*3/4].Seconds(), 0, 0.15)
	})
}

// follows compares what is accepted with what arrives, from 10 to 20 seconds after a change.
func follows(t *testing.T) {
	const change, from, to = 15 * time.Second, 25 * time.Second, 35 * time.Second
	doubles := crowd.Limited(sdk.GoOpenAI, crowd.NearlyEmpty, crowd.Steady(1.8, to))
	limits := doubles.Provider.Limits
	doubles.Begin = func(p *provider.Provider, start time.Time) {
		time.AfterFunc(time.Until(start.Add(change)), func() {
			p.SetLimits(time.Now(), provider.Limits{RPM: 2 * limits.RPM, TPM: 2 * limits.TPM})
		})
	}
	topUp := crowd.Limited(sdk.GoAnthropic, 0, crowd.Steady(0.7, to))
	topUp.Begin = func(p *provider.Provider, start time.Time) {
		p.SpendQuota(0)
		time.AfterFunc(time.Until(start.Add(change)), p.TopUp)
	}
	contests := []*contest{newContest("limit-doubles", "", doubles), newContest("top-up", "", topUp)}
	play(t, 0, pacingPatience, contests...)
	for _, c := range contests {
		arrived := 0
		for _, at := range c.without.Arrivals {
			if at >= from {
				arrived++
			}
		}
		c.judge(t, func(t *testing.T, p *paced, _ crowd.Figures) {
			// The last to arrive get a second to reach the provider.
			within(t, "accepted/arrived 10-20 s later", ratio(p.Accepted("", from, to+time.Second), arrived), 0.95, noBound)
		})
	}
}

func otherClients(t *testing.T) {
	const seconds = 8
	contests := []*contest{
		newContest("boto3", "", crowd.Burst(sdk.PythonBoto3, seconds)),
		newContest("ai", "", crowd.Burst(sdk.NodeVercel, seconds)),
		newContest("langchain", "", crowd.Burst(sdk.NodeLangChain, seconds)),
	}
	play(t, time.Second/2, pacingPatience, contests...)
	for _, c := range contests {
		if c.without.Figures().Refused == 0 {
			t.Errorf("%s: with no filter nothing is refused, so the burst proves nothing", c.name)
		}
		least := 1.0
		if c.name == "boto3" { // Bedrock gives no figures, so only refusals can show its rate
			least = 0.95
		}
		c.judge(t, func(t *testing.T, _ *paced, got crowd.Figures) {
			within(t, "succeeded/calls", ratio(got.Succeeded, got.Calls), least, 1)
		})
	}
}

// noRetries is for SDKs to which one refusal is one failure. Mistral's refusals have limit headers, and Gemini's name the limit.
func noRetries(t *testing.T) {
	const seconds = 8
	contests := []*contest{
		newContest("mistralai", "", crowd.Burst(sdk.PythonMistral, seconds)),
		newContest("google-genai", "", crowd.Burst(sdk.PythonGoogle, seconds)),
	}
	play(t, 2*time.Second, pacingPatience, contests...)
	for _, c := range contests {
		c.judge(t, func(t *testing.T, _ *paced, got crowd.Figures) {
			within(t, "succeeded/calls", ratio(got.Succeeded, got.Calls), 0.9, 1)
		})
	}
}

func noHeaders(t *testing.T) {
	s := crowd.Burst(sdk.GoOpenAI, 20)
	s.Provider.Dialect, s.Provider.Headers, s.Provider.HideWait = provider.Mistral, provider.NoHeaders, true // its refusals name no limit
	c := newContest("openai", "", s)
	play(t, time.Second, pacingPatience, c)
	c.judge(t, func(t *testing.T, _ *paced, got crowd.Figures) {
		within(t, "succeeded/calls", ratio(got.Succeeded, got.Calls), 0.95, 1)
	})
}

func shares(t *testing.T) {
	const from, to, perSecond, burst = 5 * time.Second, 35 * time.Second, crowd.PerSecond, 20
	const large, small = "sk-large", "sk-small"
	digest := func(key string) string {
		sum := sha256.Sum256([]byte(key))
		return fmt.Sprintf("sha256:%x", sum[:8])
	}
	config := fmt.Sprintf(`{"limits":[{"name":"common","per":[],"rpm":%d,"burst":{"rpm":%d},"shares":{%q:4,%q:1}}]}`, 60*perSecond, burst, digest(large), digest(small))
	greedy := func(keys ...string) crowd.Scenario {
		return crowd.Scenario{SDK: sdk.GoOpenAI, Keys: keys, Arrivals: crowd.Steady(1.5*float64(len(keys)), to)}
	}
	both, alone := newContest("both", config, greedy(large, small)), newContest("alone", config, greedy(small))
	// The backlog would take another minute, and says nothing more.
	play(t, 0, to+2*time.Second, both, alone)
	used := func(t *testing.T, p *paced) {
		// A full bucket gains nothing until the first call has come through.
		records := p.Upstream.Records()
		if len(records) == 0 {
			t.Fatal("no call reached the provider")
		}
		offered := burst + perSecond*p.Start.Add(to).Sub(records[0].Arrived).Seconds()
		within(t, "accepted/limit", float64(p.Accepted("", 0, to))/offered, 0.95, 1.05)
	}
	both.judge(t, func(t *testing.T, p *paced, _ crowd.Figures) {
		within(t, "the larger share", ratio(p.Accepted(large, from, to), p.Accepted("", from, to)), 0.75, 0.85)
		used(t, p)
	})
	alone.judge(t, func(t *testing.T, p *paced, _ crowd.Figures) { used(t, p) })
}

func retryInProxy(t *testing.T) {
	const config, attempts = `{"retry":{"attempts":2}}`, 2
	// The provider refuses the first so many attempts of one call.
	refusing := func(name sdk.Name, refusals int) *contest {
		s := crowd.Limited(name, 0, make([]time.Duration, 1))
		s.BeforeAttempt = func(p *provider.Provider) {
			if now := time.Now(); p.Stats(now).Refused < refusals {
				p.OverloadUntil(now.Add(pacingPatience))
			} else {
				p.OverloadUntil(now)
			}
		}
		return newContest(fmt.Sprintf("%s-refused-%d", name, refusals), config, s)
	}
	const always = 100
	saved, lost, ownRetries := refusing(sdk.PythonGoogle, attempts), refusing(sdk.PythonGoogle, always), refusing(sdk.GoOpenAI, always)
	play(t, 0, pacingPatience, saved, lost, ownRetries)
	if n := saved.without.Figures().Succeeded; n != 0 {
		t.Errorf("with no proxy %d calls succeeded, so the SDK retries by itself", n)
	}
	saved.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
		p.wantNoFailure(t)
		within(t, "attempts upstream", float64(got.Received), attempts+1, attempts+1)
	})
	lost.judge(t, func(t *testing.T, p *paced, got crowd.Figures) {
		within(t, "attempts upstream", float64(got.Received), attempts+1, attempts+1)
		within(t, "the status that the SDK got", float64(p.Outcomes[0].Status), 503, 503)
	})
	ownRetries.judge(t, func(t *testing.T, _ *paced, got crowd.Figures) {
		within(t, "attempts upstream/unfiltered", ratio(got.Received, ownRetries.without.Figures().Received), ratio(1, 3), 1)
	})
}
