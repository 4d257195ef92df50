package simulate

import (
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// These are the gains of pacing; harm_test.go shows that they cost nobody. To see the figures in every setting, on more seeds than the usual one:
//
//	LLMLIMIT_SEEDS=20 go test ./internal/simulate -run Goal -v | grep -o 'TestGoal[^ ]*: .*' | sort
//
// Run.Ideal defines the ideal time, Run.firstWaveEnd the first wave, and Run.CapacityUsed the capacity.

const nearlyEmpty = 0.98

var (
	nearIdeal = atMost(1.15, "time/ideal", func(o outcome) float64 { return share(o.Summary().Finish, o.Ideal()) })

	fewAfterFirstWave = atMost(0.15, "refused after first wave/calls", func(o outcome) float64 {
		s := o.Summary()
		return share(s.AfterFirstWave, s.Calls)
	})
)

func noneFail(groups ...string) goal {
	return atMost(0, "failed", func(o outcome) float64 { return float64(o.Summary(groups...).Failed) })
}

func untouched(groups ...string) goal {
	return atMost(0, "held or refused", func(o outcome) float64 {
		s := o.Summary(groups...)
		return float64(s.Held + s.RefusedLocally + s.RefusedUpstream)
	})
}

func fewerRefusals(most float64) goal {
	return atMost(most, "refusals/unfiltered", func(o outcome) float64 {
		return share(o.Summary().RefusedUpstream, o.without().Summary().RefusedUpstream)
	})
}

func succeeded(least float64, groups ...string) goal {
	return atLeast(least, "succeeded/calls", func(o outcome) float64 {
		s := o.Summary(groups...)
		return share(s.Succeeded, s.Calls)
	})
}

func TestGoalBurst(t *testing.T) {
	t.Parallel()
	goals := []goal{noneFail(), nearIdeal, fewAfterFirstWave}
	for _, s := range spread {
		if s.dialect != provider.Bedrock {
			check(t, s.name, s.workload(nearlyEmpty, burst(20)), "", goals...)
			check(t, s.name+"-in-an-instant", s.workload(nearlyEmpty, Group{Burst: capacity / 3}), "", goals...)
		}
	}
	// The retry count of these clients stays 0.
	for _, s := range []setting{
		{sdk: "claude-code", dialect: provider.Anthropic, mixed: true, stream: 1},
		{sdk: "langchain-js", dialect: provider.OpenAI, mixed: true},
		{sdk: "vercel-ai", dialect: provider.OpenAI, mixed: true, stream: 0.5},
	} {
		check(t, s.sdk, s.workload(nearlyEmpty, burst(20)), "", goals...)
	}
	check(t, "groq-daily-window", groq(14400, nearlyEmpty, burst(20)), "", goals...)
	check(t, "anthropic-rpm", setting{dialect: provider.Anthropic, byRequests: true}.workload(nearlyEmpty, burst(20)), "", goals...)
	// A probe that is refused goes to the back on its last try, and there the line outlasts its hold.
	check(t, "longer-than-a-hold", spread[0].workload(nearlyEmpty, burst(60)), "", succeeded(0.98), nearIdeal, fewAfterFirstWave)
	check(t, "timeout-of-30s", spread[0].workload(nearlyEmpty, Group{Burst: 120, For: time.Second, Timeout: 30 * time.Second}), "", succeeded(0.98))
	cancelled := Group{Name: "cancelled", Burst: 1, Start: 100 * time.Millisecond, GiveUp: 1500 * time.Millisecond}
	check(t, "one-caller-cancels", spread[0].workload(nearlyEmpty, Group{Name: "burst", Burst: 120, For: time.Second}, cancelled), "", succeeded(0.95, "burst"))
	check(t, "appointments-alone", spread[0].workload(nearlyEmpty, burst(20)), "pacing: {max_hold: 0}", succeeded(0.9))
}

func TestGoalBurstWithoutHeaders(t *testing.T) {
	t.Parallel()
	silent := func(window provider.Window, over time.Duration, spent float64) *Workload {
		w := setting{dialect: provider.OpenAI, byRequests: true}.workload(spent, burst(20))
		p := &w.Provider
		p.Headers, p.HideWait, p.Window, p.Limits.Burst = provider.NoHeaders, true, window, over
		p.Dialect = provider.Mistral // whose refusals name no limit
		w.Callers[0].SDK = "openai-python"
		return w
	}
	fast := silent(provider.Refilling, 0, 0.999)
	fast.Provider.Limits = provider.Limits{RPM: 10 * capacity}
	fast.Callers[0].Burst = 600
	for name, w := range map[string]*Workload{
		"bedrock":                 spread[len(spread)-1].workload(nearlyEmpty, burst(20)),
		"anthropic-by-the-second": bySecond(burst(20)),
		"azure-minus-one":         hiddenAzure(nearlyEmpty, burst(20)),
		"gemini":                  setting{dialect: provider.Gemini, sdk: "openai-python", mixed: true}.workload(nearlyEmpty, burst(20)),
		"refilling":               silent(provider.Refilling, 0, nearlyEmpty),
		"ten-times-as-fast":       fast,
		"sliding-minute":          silent(provider.SlidingWindow, 0, nearlyEmpty),
		"fixed-second":            silent(provider.FixedWindow, time.Second, 0),
		"sliding-second":          silent(provider.SlidingWindow, time.Second, 0),
	} {
		check(t, name, w, "", succeeded(0.95))
		// Every first try has left before a refusal is back, so the calls so far suggest far too high a rate.
		instant := *w
		instant.Callers = slices.Clone(w.Callers)
		instant.Callers[0].For = 0
		check(t, name+"-in-an-instant", &instant, "", succeeded(0.95))
	}
	check(t, "refusals-in-200-as-status", refusingInStream(burst(20)), "stream_errors: status", succeeded(0.95))
}

func TestGoalBurstSparesOtherCallers(t *testing.T) {
	t.Parallel()
	// The burst takes only what the steady callers leave, so these hardly notice it.
	others := named("others", steady(0.4, 40*time.Second))
	others.Retries, others.Start = new(0), 3*time.Second
	check(t, "openai", spread[0].workload(nearlyEmpty, named("burst", burst(12)), others), "", succeeded(0.98, "burst"), succeeded(0.9, "others"),
		atMost(1, "others' p95 wait in s", func(o outcome) float64 { return float64(o.Summary("others").Wait.P95) }))
}

// groq reports the day's requests under the name that others use for the minute's.
func groq(perDay int64, spent float64, g Group) *Workload {
	w := setting{dialect: provider.Groq, byRequests: true}.workload(spent, g)
	w.Provider.Limits.RPD = perDay
	return w
}

// bySecond enforces RPM over each second, while its headers show the minute's room.
func bySecond(g Group) *Workload {
	w := setting{dialect: provider.Anthropic, byRequests: true}.workload(0, g)
	w.Provider.Limits.Burst = time.Second
	return w
}

func hiddenAzure(spent float64, g Group) *Workload {
	w := setting{dialect: provider.Azure, mixed: true, stream: 0.5}.workload(spent, g)
	w.Provider.HideLimits = true
	return w
}

func refusingInStream(g Group) *Workload {
	w := setting{dialect: provider.OpenAI, mixed: true, stream: 1}.workload(nearlyEmpty, g)
	w.Provider.RefuseInStream = true
	return w
}

func TestGoalBriefOverdemand(t *testing.T) {
	t.Parallel()
	load := Group{Burst: 1.3 * capacity / 4, For: 15 * time.Second}
	for _, s := range spread[:3] {
		check(t, s.name, s.workload(nearlyEmpty, load), "", noneFail(), fewerRefusals(0.25))
	}
	// With mixed sizes, chance makes the demand for tokens anything from 100% to 170%.
	check(t, spread[3].name, spread[3].workload(nearlyEmpty, load), "", succeeded(0.95))
}

func TestGoalSpentQuota(t *testing.T) {
	t.Parallel()
	oneEach := goal{"sent upstream/calls", func(o outcome) float64 {
		s := o.Summary()
		return share(s.SentUpstream, s.Calls)
	}, 1, 1}
	noRetry := atMost(0, "retries", retries)
	for _, s := range append([]setting{{name: "langchain-js", sdk: "langchain-js"}}, spread...) {
		w := s.workload(0, Group{Burst: 50, For: 5 * time.Second})
		w.Provider.Events = []Event{{SpendQuota: true}}
		if s.dialect == provider.Bedrock || s.install == host.Single {
			// No header stops boto3, and a lone instance has sent the headers before it
			// reads the body. Their retries can only be answered locally.
			check(t, s.name, w, "", oneEach)
		} else {
			check(t, s.name, w, "", oneEach, noRetry)
		}
	}
	// The day's 30 requests run out, and 50 more calls come.
	check(t, "groq-day-spent", groq(30, 0, Group{Burst: 80, For: 16 * time.Second}), "", noRetry, oneEach, succeeded(30.0/80))
}

func retries(o outcome) (n float64) {
	for _, c := range o.Calls {
		n += float64(len(c.Tries) - 1)
	}
	return n
}

func TestGoalOverload(t *testing.T) {
	t.Parallel()
	for _, s := range spread {
		// Every call arrives during the outage, so none flatters the share.
		w := s.workload(0, Group{Burst: 60, For: 6 * time.Second})
		w.Provider.Events = []Event{{Overload: 6 * time.Second}}
		check(t, s.name, w, "", succeeded(0.95))
	}
}

func TestGoalUntouchedBelowTheLimit(t *testing.T) {
	t.Parallel()
	load := steady(0.7, 2*time.Minute)
	for _, s := range sample("anthropic", "anthropic-unseen-2workers", "openai-single") {
		// A lone instance pauses its first call for 2 ms, to find out how it is installed.
		check(t, s.name, s.workload(0, Group{Name: "first", Burst: 1}, named("load", load)), "", untouched("load"))
	}
	for _, d := range []provider.Dialect{provider.Gemini, provider.Mistral} {
		check(t, string(d), setting{dialect: d}.workload(0, steady(0.7, 20*time.Second)), "", untouched())
	}
	for _, s := range slices.DeleteFunc(sample("openai", "anthropic-mixed"), func(s setting) bool { return s.install == host.Single || s.unseen > 0 }) {
		check(t, s.name+"-half-spent", s.workload(0.5, load), "", untouched())
	}
	check(t, "groq-daily-window", groq(14400, 0, load), "", untouched())
	check(t, "azure-minus-one", hiddenAzure(0, load), "", untouched())
}

// follows compares what is admitted with what arrives, from 10 to 20 seconds after a change.
func follows(change time.Duration) goal {
	return atLeast(0.95, "admitted/arrived 10-20s later", func(o outcome) float64 {
		from, to, arrived := change+10*time.Second, change+20*time.Second, 0
		for _, c := range o.Calls {
			if from <= c.Arrived && c.Arrived < to {
				arrived++
			}
		}
		return share(o.admitted("", from, to), arrived)
	})
}

func TestGoalLimitDoubles(t *testing.T) {
	t.Parallel()
	const change = 40 * time.Second
	for _, s := range sample("anthropic", "openai-5keys-2workers", "bedrock-headerless") {
		w := s.workload(nearlyEmpty, steady(1.8, change+20*time.Second))
		l := w.Provider.Limits
		w.Provider.Events = []Event{{At: change, Limits: &provider.Limits{RPM: 2 * l.RPM, TPM: 2 * l.TPM, ITPM: 2 * l.ITPM, OTPM: 2 * l.OTPM}}}
		check(t, s.name, w, "", follows(change))
	}
}

func TestGoalTopUp(t *testing.T) {
	t.Parallel()
	const change = 50 * time.Second
	for _, s := range sample("anthropic", "openai-5keys-2workers", "openai-single") {
		w := s.workload(0, steady(0.7, change+20*time.Second))
		w.Provider.Events = []Event{{At: 5 * time.Second, SpendQuota: true}, {At: change, TopUp: true}}
		check(t, s.name, w, "", follows(change))
	}
}

func TestGoalLongWait(t *testing.T) {
	t.Parallel()
	noEarlyCall := atMost(0, "early retries upstream", func(o outcome) float64 {
		return float64(o.Summary("waiting").RefusedUpstream - o.Summary("waiting").Calls)
	})
	for _, c := range []struct {
		name, sdk, version string
		dialect            provider.Dialect
		install            host.Install
		wait               time.Duration
	}{
		{"ignores-anthropic-python-1.5", "anthropic-python", "1.5.0", provider.Anthropic, host.Flag, 90 * time.Second},
		{"ignores-openai-node-pair", "openai-node", "", provider.Groq, host.Pair, 90 * time.Second},
		{"ignores-groq-python-single", "groq-python", "", provider.Groq, host.Single, 90 * time.Second},
		{"ignores-vercel-ai", "vercel-ai", "", provider.Anthropic, host.Flag, 90 * time.Second},
		{"gives-up-claude-code", "claude-code", "", provider.Anthropic, host.Flag, 90 * time.Second},
		{"gives-up-langchain-js", "langchain-js", "", provider.Groq, host.Flag, 90 * time.Second},
		{"gives-up-openai-python-150s", "openai-python", "", provider.Groq, host.Flag, 150 * time.Second},
	} {
		// A long answer to another consumer leaves the account that far in debt.
		const perSecond = 1000
		debt := Exactly(perSecond * int64((c.wait + time.Minute).Seconds()))
		w := &Workload{Install: c.install, Callers: []Group{
			{Name: "other", Bypass: true, Burst: 1, Output: debt},
			{Name: "waiting", SDK: c.sdk, Version: c.version, Start: 1100 * time.Millisecond, Burst: 3, For: time.Second},
		}}
		w.Provider.Dialect, w.Provider.Limits = c.dialect, provider.Limits{TPM: 60 * perSecond, OTPM: 60 * perSecond}
		check(t, c.name, w, "", noneFail(), noEarlyCall, nearIdeal,
			atLeast(3, "failed unfiltered", func(o outcome) float64 { return float64(o.without().Summary().Failed) }))
	}
}

func TestGoalOtherClients(t *testing.T) {
	t.Parallel()
	small := named("burst", burst(8))
	for _, s := range []setting{
		{sdk: "boto3", dialect: provider.Bedrock},
		{sdk: "vercel-ai", dialect: provider.OpenAI},
		{sdk: "langchain-js", dialect: provider.OpenAI},
	} {
		check(t, s.sdk, s.workload(nearlyEmpty, small), "", noneFail())
		s.mixed, s.stream, s.workers = true, 1, 2
		check(t, s.sdk+"-mixed-2workers", s.workload(nearlyEmpty, small), "", noneFail())
	}
}

func TestGoalBurstWithNoRetries(t *testing.T) {
	t.Parallel()
	small := named("burst", burst(8))
	later, instant := small, small
	later.Start, instant.For = 2*time.Second, 0
	most := succeeded(0.9, "burst")
	mistral, gemini := setting{dialect: provider.Mistral}, setting{dialect: provider.Gemini, byRequests: true}
	check(t, "mistralai", mistral.workload(nearlyEmpty, small), "", most)
	check(t, "mistralai-120", mistral.workload(nearlyEmpty, named("burst", burst(20))), "", most)
	check(t, "mistralai-in-one-instant", mistral.workload(nearlyEmpty, instant), "", most)
	check(t, "mistralai-after-one-answer", mistral.workload(nearlyEmpty, Group{Name: "earlier", Burst: 1}, later), "", most)
	for _, d := range []provider.Dialect{provider.OpenAI, provider.Anthropic} {
		check(t, "curl-"+string(d), setting{dialect: d, sdk: "curl"}.workload(nearlyEmpty, named("burst", Group{Burst: 120, For: 2 * time.Second})), "", most)
	}
	// Gemini names its limit only in a refusal.
	check(t, "google-genai", gemini.workload(nearlyEmpty, small), "", most)
	check(t, "google-genai-in-one-instant", gemini.workload(nearlyEmpty, instant), "", most)
	check(t, "google-genai-proxy-retry", gemini.workload(nearlyEmpty, small), "retry: {attempts: 6}", succeeded(0.95))
	check(t, "google-genai-told-the-limit", gemini.workload(nearlyEmpty, small),
		"limits: [{name: gemini, rpm: 360, burst: {rpm: 5}, max_wait: 30s}]", noneFail())
}

func TestGoalShares(t *testing.T) {
	t.Parallel()
	// The limit's bucket starts full and goes to whoever comes first, so the count starts later.
	const from, to = 30 * time.Second, 90 * time.Second
	const limit = "tenant: header:x-team\nlimits:\n- {name: common, per: [], shares: {search: 4, batch: 1}, rpm: 360, burst: {rpm: 60}, "
	split := goal{"search's share", func(o outcome) float64 { return share(o.admitted("search", from, to), o.admitted("", from, to)) }, 0.75, 0.85}
	used := goal{"admitted/limit", func(o outcome) float64 { return share(o.admitted("", from, to), capacity) }, 0.95, 1.1}
	for _, c := range []struct {
		setting
		greedy Group
		wait   string
	}{
		{setting{name: "refusing", mixed: true, stream: 0.5}, steady(1.5, to), "0s"},
		{setting{name: "waiting-2workers", mixed: true, stream: 0.5, workers: 2}, steady(1.5, to), "10s"},
		{setting{name: "loops-refusing-pair", install: host.Pair}, Group{Loops: 20, For: to}, "0s"},
		{setting{name: "loops-waiting-single", install: host.Single}, Group{Loops: 20, For: to}, "10s"},
	} {
		both := c.workload(0, named("search", c.greedy), named("batch", c.greedy))
		alone := c.workload(0, named("batch", c.greedy))
		both.Provider.Limits, alone.Provider.Limits = provider.Limits{}, provider.Limits{}
		check(t, c.name, both, limit+"max_wait: "+c.wait+"}", split, used)
		check(t, c.name+"-alone", alone, limit+"max_wait: "+c.wait+"}", used)
	}
}

func TestGoalPriority(t *testing.T) {
	t.Parallel()
	waits := func(most float64) goal {
		return atMost(most, "p95 wait in s", func(o outcome) float64 { return float64(o.Summary("interactive").Wait.P95) })
	}
	interactive := named("interactive", steady(0.15, time.Minute))
	interactive.Start = 5 * time.Second
	const byTeam = "tenant: header:x-team"
	urgent := configure(t, byTeam, `priority := 1 if input.tenant == "interactive"`)
	for _, s := range sample("openai", "bedrock-headerless") {
		w := s.workload(nearlyEmpty, named("batch", Group{Loops: 300, For: 65 * time.Second}), interactive)
		check(t, s.name, w, urgent, noneFail("interactive"), waits(2))
	}
}

func TestGoalPatienceIsLearned(t *testing.T) {
	t.Parallel()
	// The first burst teaches it, by hanging up. The second comes once pacing has ended, on a bucket that is empty again.
	impatient := Group{SDK: "curl", Timeout: 8 * time.Second, For: time.Second}
	first, second := impatient, impatient
	first.Name, first.Burst = "first", 120
	second.Name, second.Burst, second.Start = "second", 400, 50*time.Second
	w := spread[0].workload(nearlyEmpty, first, second)
	w.Provider.Latency = Exactly(5 * time.Second)
	check(t, "curl", w, "", atMost(0, "thrown away", func(o outcome) float64 { return float64(o.Summary("second").ThrownAway) }))
}

func TestGoalOneVendorKey(t *testing.T) {
	t.Parallel()
	// The provider names no organisation, so only the operator can say that the keys are one account.
	w := setting{dialect: provider.Azure, keys: 40}.workload(nearlyEmpty, burst(20))
	check(t, "azure-40keys", w, "pacing: {account: [host, model]}", noneFail(), nearIdeal, fewAfterFirstWave)
}

func TestGoalBadRequestSlowsNobody(t *testing.T) {
	t.Parallel()
	for _, d := range []provider.Dialect{provider.OpenAI, provider.Azure, provider.Anthropic, provider.Gemini, provider.Bedrock, provider.Groq, provider.Mistral} {
		s := setting{dialect: d, mixed: true, stream: 1}
		good, bad := named("good", steady(0.07, time.Minute)), Group{Name: "bad", Burst: 3, For: 30 * time.Second}
		// A tenth of the usual limit keeps the oversize prompt small enough to make quickly.
		bad.Input = Exactly[int64](80_000)
		oversize := s.workload(0, good, bad)
		oversize.Provider.Limits.TPM /= 10
		oversize.Provider.Limits.ITPM /= 10
		check(t, string(d)+"-oversize", oversize, "", untouched("good"))

		bad.Input, bad.Malformed, bad.Burst = Range[int64]{}, 1, 30
		check(t, string(d)+"-malformed", s.workload(0, named("good", steady(0.7, 30*time.Second)), bad), "", untouched("good"))
	}
}
