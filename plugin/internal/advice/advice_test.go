package advice

import (
	"reflect"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

const second, millisecond = time.Second, time.Millisecond

var (
	// sdk retries twice, and obeys waits of up to a minute.
	sdk          = policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute}
	onFirstRetry = policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute, Attempt: 1}
	neverRetries = policy.Client{SDK: "sdk", MaxWait: time.Minute}
	readsNoHint  = policy.Client{SDK: "sdk", Retries: 2}
	unknown      = policy.Client{SDK: "unknown", Retries: 2, MaxWait: time.Minute}
)

func throttle(wait time.Duration) policy.Verdict {
	return policy.Verdict{Class: policy.ClassThrottle, Reason: "why", Retry: true, Wait: wait, Backoff: second}
}

func quota(wait time.Duration) policy.Verdict {
	return policy.Verdict{Class: policy.ClassQuota, Reason: "why", Wait: wait}
}

func override(wait time.Duration) policy.Verdict {
	v := throttle(wait)
	v.WaitIsOverride = true
	return v
}

func clock() time.Time { return time.Date(2026, time.March, 10, 14, 20, 0, 0, time.UTC) }

func retryAfter(value string) wire.Headers { return wire.Headers{{"retry-after", value}} }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// hints is the headers that steer a retry. "" is a header that is absent.
type hints struct{ shouldRetry, after, afterMs, wholeMs string }

func hintsIn(d Draft) hints {
	h := wire.Headers(d)
	return hints{h.Get("x-should-retry"), h.Get("retry-after"), h.Get("retry-after-ms"), h.Get("x-llmlimit-wait-ms")}
}

func TestWhatACallerIsToldOfAProvidersRefusal(t *testing.T) {
	forbidden := wire.Headers{{"x-should-retry", "False"}, {"retry-after", "2"}}
	for name, c := range map[string]struct {
		client                        policy.Client
		verdict                       policy.Verdict
		sent                          wire.Headers
		maxHold                       time.Duration
		asSent, noHints, proxyRetried bool
		want                          hints
	}{
		"a wait that it obeys is not shortened":   {client: sdk, verdict: throttle(20 * second), sent: retryAfter("20"), want: hints{"true", "20", "20000", "20000"}},
		"a wait is rounded up":                    {client: sdk, verdict: throttle(1500*millisecond + 1), want: hints{"true", "2", "1501", "1501"}},
		"a longer wait is split":                  {client: sdk, verdict: throttle(90 * second), sent: retryAfter("90"), want: hints{"true", "60", "60000", "90000"}},
		"all its tries just cover the wait":       {client: sdk, verdict: throttle(120 * second), want: hints{"true", "60", "60000", "120000"}},
		"all its tries cannot":                    {client: sdk, verdict: throttle(121 * second), sent: retryAfter("121"), want: hints{"false", "", "", "121000"}},
		"a hold of the last retry covers it":      {client: sdk, verdict: throttle(150 * second), maxHold: 30 * second, want: hints{"true", "60", "60000", "150000"}},
		"a try that is used covers nothing":       {client: onFirstRetry, verdict: throttle(90 * second), want: hints{"false", "", "", "90000"}},
		"an unknown client gets the whole wait":   {client: unknown, verdict: throttle(300 * second), want: hints{"true", "300", "300000", "300000"}},
		"so does one that never retries":          {client: neverRetries, verdict: throttle(300 * second), want: hints{"true", "300", "300000", "300000"}},
		"an unknown client's retry-after stands":  {client: unknown, verdict: throttle(second), sent: retryAfter("5"), want: hints{"true", "5", "1000", "1000"}},
		"a quota loses its wait headers":          {client: sdk, verdict: quota(time.Hour), sent: retryAfter("3600"), want: hints{"false", "", "", "3600000"}},
		"but not for an unknown client":           {client: unknown, verdict: quota(time.Hour), sent: retryAfter("3600"), want: hints{"false", "3600", "", "3600000"}},
		"unless it has no wait to keep":           {client: unknown, verdict: quota(0), sent: retryAfter("1"), want: hints{"false", "", "", ""}},
		"the provider's no stands":                {client: unknown, verdict: throttle(2 * second), sent: forbidden, want: hints{"False", "2", "", "2000"}},
		"even against a policy":                   {client: sdk, verdict: override(second), sent: forbidden, want: hints{"False", "2", "", "1000"}},
		"a policy's wait is sent as given":        {client: sdk, verdict: override(300 * second), want: hints{"true", "300", "300000", "300000"}},
		"even if it is below the provider's":      {client: unknown, verdict: override(second), sent: retryAfter("5"), want: hints{"true", "1", "1000", "1000"}},
		"pacing has stepped aside":                {client: sdk, verdict: throttle(90 * second), sent: retryAfter("90"), asSent: true, want: hints{"", "90", "", "90000"}},
		"an unknown client is then told to retry": {client: unknown, verdict: throttle(90 * second), sent: retryAfter("90"), asSent: true, want: hints{"true", "90", "", "90000"}},
		"hints are off":                           {client: sdk, verdict: throttle(90 * second), sent: retryAfter("91"), noHints: true, want: hints{"", "91", "", "90000"}},
		"hints are off, and pacing aside":         {client: unknown, verdict: throttle(second), asSent: true, noHints: true, want: hints{"", "", "", "1000"}},
		"the proxy has used up the retries":       {client: unknown, verdict: throttle(0), proxyRetried: true, want: hints{"false", "", "", ""}},
	} {
		caller := Caller{Client: &c.client, Hints: !c.noHints, RetriedByProxy: c.proxyRetried}
		plan := caller.PlanAfterProvider(&c.verdict, caller.ReadSent(&c.verdict, c.sent, clock), c.asSent, c.maxHold)
		advice, draft := plan.At(plan.Earliest), Redraft(c.sent, nil)
		caller.Annotate(&draft, &c.verdict, &advice, SourceUpstream)
		equal(t, name, hintsIn(draft), c.want)
	}
}

func TestWhatACallerIsToldOfTheFiltersRefusal(t *testing.T) {
	for name, c := range map[string]struct {
		client  policy.Client
		verdict policy.Verdict
		noHints bool
		want    hints
		message string
	}{
		"a short wait":                      {sdk, throttle(1500 * millisecond), false, hints{"true", "2", "1500", "1500"}, "Full. Please try again in 1.5s."},
		"a split wait":                      {sdk, throttle(90 * second), false, hints{"true", "60", "60000", "90000"}, "Full. Please try again in 1m0s."},
		"under a minute if no cap is known": {readsNoHint, throttle(90 * second), false, hints{"true", "60", "59999", "90000"}, "Full. Please try again in 59.999s."},
		"a quota":                           {sdk, quota(time.Hour - millisecond), false, hints{"false", "", "", "3599999"}, "Full. The wait is 1h0m0s."},
		"a quota with no end":               {sdk, quota(0), false, hints{"false", "", "", ""}, "Full."},
		"hints are off":                     {sdk, throttle(1500 * millisecond), true, hints{"", "2", "", "1500"}, "Full. Please try again in 1.5s."},
		"a word that would end the retries": {
			policy.Client{SDK: "sdk", Retries: 2, StopWord: "full"}, throttle(second), false,
			hints{"true", "1", "1000", "1000"}, "Reached the limit that x-llmlimit-reason names. Please try again in 1s.",
		},
	} {
		caller := Caller{Client: &c.client, Hints: !c.noHints}
		plan := caller.PlanAfterFilter(&c.verdict, 0)
		advice, draft := plan.At(plan.Earliest), Draft{}
		caller.Annotate(&draft, &c.verdict, &advice, SourceLocal)
		equal(t, name, hintsIn(draft), c.want)
		equal(t, name, caller.AddWait("Full.", &advice), c.message)
	}
}

func TestAnAppointmentLengthensTheWaitWithinWhatTheTriesCover(t *testing.T) {
	caller := Caller{Client: &sdk}
	plan := caller.PlanAfterProvider(new(throttle(90*second)), Sent{}, false, 30*second)
	equal(t, "the useful times", [...]time.Duration{plan.Earliest, plan.Horizon}, [...]time.Duration{90 * second, 150 * second})
	equal(t, "the advice", plan.At(92*second), Advice{Retry: true, Whole: 92 * second, Tell: time.Minute})

	plan = caller.PlanAfterFilter(new(override(second)), 0)
	equal(t, "a policy's wait", plan.At(92*second), Advice{Retry: true, Whole: second, Tell: second})

	caller.Client = &unknown
	equal(t, "the horizon of a client with no cap", caller.PlanAfterProvider(new(throttle(second)), Sent{}, false, 0).Horizon, 5*time.Minute+second)
}

func TestWithNoKnownWaitTheHintIsAJitteredBackoff(t *testing.T) {
	caller, told := Caller{Client: &sdk}, map[time.Duration]bool{}
	for range 200 {
		plan := caller.PlanAfterProvider(new(throttle(0)), Sent{}, false, 0)
		a := plan.At(plan.Earliest)
		if !a.Retry || a.Whole != 0 || a.Tell < second/2 || a.Tell > second {
			t.Fatalf("%+v, want a retry in 0.5 to 1 s and no whole wait", a)
		}
		told[a.Tell] = true
	}
	if len(told) < 50 {
		t.Errorf("200 callers were given only %d times", len(told))
	}
}

func TestWhichWaitsAClientHeedsUnaided(t *testing.T) {
	for name, c := range map[string]struct {
		client           policy.Client
		wait             time.Duration
		sent             wire.Headers
		heeded, aboveCap bool
	}{
		"in seconds, at its cap": {sdk, time.Minute, retryAfter("60"), true, false},
		"in milliseconds":        {sdk, second, wire.Headers{{"retry-after-ms", "1000"}}, true, false},
		"as a date":              {sdk, 5 * second, retryAfter("Tue, 10 Mar 2026 14:20:05 GMT"), true, false},
		"only in the body":       {sdk, second, nil, false, false},
		"above its cap":          {sdk, 61 * second, retryAfter("61"), false, true},
		"with no known cap":      {unknown, 61 * second, retryAfter("61"), true, false},
	} {
		sent := (&Caller{Client: &c.client}).ReadSent(new(throttle(c.wait)), c.sent, clock)
		equal(t, name, [...]bool{sent.Heeded, sent.AboveCap}, [...]bool{c.heeded, c.aboveCap})
	}
}
