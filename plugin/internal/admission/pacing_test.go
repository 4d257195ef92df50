package admission

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/policy"
)

// paced returns a proxy whose provider has just refused two calls.
func paced(t *testing.T, config string) *proxy {
	p := newProxy(t, config)
	p.send(small).throttled()
	p.send(small).throttled()
	return p
}

func TestWhichCallsArePacedTogether(t *testing.T) {
	const usual, otherKey = `"pacing": {}`, "Bearer other-dummy"
	for name, c := range map[string]struct {
		config  string
		body    wire.Request
		headers []string
		want    string
	}{
		"the same account":       {usual, small, nil, "waits"},
		"another tenant":         {usual, small, []string{"x-team", "b"}, "waits"},
		"another key":            {usual, small, []string{"authorization", otherKey}, "passes"},
		"another key, by choice": {`"pacing": {"account": ["host", "model"]}`, small, []string{"authorization", otherKey}, "waits"},
		"another model":          {usual, with(small, func(r *wire.Request) { r.Model = "o3" }), nil, "passes"},
		"another service tier":   {usual, with(small, func(r *wire.Request) { r.ServiceTier = "flex" }), nil, "passes"},
		"pacing is off":          {`"pacing": false`, small, nil, "passes"},
		"in shadow":              {`"shadow": true`, small, nil, "passes"},
	} {
		equal(t, name, paced(t, c.config).open(1, c.headers...).ask(WholeBody, c.body).outcome(), c.want)
	}
}

func TestAPacedKeysLargeBodiesMayWaitOnAnyWorker(t *testing.T) {
	p := paced(t, `"pacing": {}`)
	c := p.open(1)
	equal(t, "it may wait", c.MayWait(&c.facts, "", p.now), true)
	equal(t, "two minutes later", c.MayWait(&c.facts, "", p.now+2*time.Minute), false)
	equal(t, "its estimate", c.ask(Estimate, small).outcome(), "waits")
}

func TestFirstTriesThatCannotGoSoonGetAppointmentsOfTheirOwn(t *testing.T) {
	p := paced(t, `"pacing": {}`)
	for range 9 { // 0.9 s at ten a second
		equal(t, "an early call", p.send(small).outcome(), "waits")
	}
	var last time.Duration
	for range 5 {
		c := p.send(small)
		equal(t, "a later call", c.outcome(), "pacing")
		r, verdict := c.decision.Refusal, throttle
		verdict.Wait = r.Wait
		caller := advice.Caller{Client: c.facts.Client()}
		told := c.Book(caller.PlanAfterFilter(&verdict, r.Booking.Outlook.MaxHold), r.Booking, p.now)
		equal(t, "it is to come back after the one before", told.Retry && told.Tell > last, true)
		last = told.Tell
	}
	equal(t, "a retry", p.send(small, retryCount, "1").outcome(), "waits")
}

func TestAnAnswerThatShowsRoomEndsPacing(t *testing.T) {
	p := paced(t, `"pacing": {}`)
	c := p.send(small)
	p.advance(100 * time.Millisecond)
	limits := spentMinute()
	limits[wire.MeterRequests].Remaining = 500
	c.Observe(true, "", limits, p.now)
	equal(t, "the next call", p.send(small).outcome(), "passes")
}

func TestAHangUpShortensLaterHolds(t *testing.T) {
	p := newProxy(t, `"pacing": {}`)
	c := p.send(small, retryCount, "1")
	p.advance(6 * time.Second)
	c.ObserveHangUp(p.now)
	equal(t, "the longest hold", p.send(small).throttled().Guide(&throttle, advice.Sent{}, p.now).Booking.Outlook.MaxHold, time.Second)
}

func TestWhatBecomesOfTheRetryOfARefusedCall(t *testing.T) {
	quota, split := policy.Verdict{Class: policy.ClassQuota}, advice.Advice{Retry: true, Tell: time.Minute, Whole: 2 * time.Minute}
	for name, c := range map[string]struct {
		config  string
		verdict policy.Verdict
		told    advice.Advice
		local   bool
		want    string
	}{
		"the provider's quota":       {`"hints": true`, quota, advice.Advice{}, false, "remembered"},
		"a quota of the operator's":  {`"hints": true`, quota, advice.Advice{}, true, "passes"},
		"half of a split wait":       {`"hints": true`, throttle, split, false, "early_retry"},
		"a limit's split wait":       {`"hints": true`, throttle, split, true, "passes"},
		"a wait that was never told": {`"hints": false`, throttle, split, false, "passes"},
	} {
		p := newProxy(t, c.config)
		p.send(small).ExpectRetry(&c.verdict, &c.told, c.local, p.now)
		p.advance(c.told.Tell)
		equal(t, name+": a first try", p.send(small).outcome(), "passes")
		equal(t, name, p.send(small, retryCount, "1").outcome(), c.want)
	}
}
