package pace

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

const second, millisecond = time.Second, time.Millisecond

var (
	firstTry     = policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute}
	secondTry    = policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute, Attempt: 1}
	lastTry      = policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute, Attempt: 2}
	hidesRetries = policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute, HidesRetries: true}
	neverRetries = policy.Client{SDK: "sdk"}
	unknown      = policy.Client{SDK: "unknown", Retries: 2, MaxWait: time.Minute}

	throttle = policy.Verdict{Class: policy.ClassThrottle, Retry: true}
)

// timeline is a pacer on a virtual clock. Its calls are like call, but for their client.
type timeline struct {
	*Pacer
	now  time.Duration
	call Call
}

func newTimeline() *timeline {
	pacer := New(state.Open(&statetest.Store{}, "test", func(state.Event) {}), 30*second)
	return &timeline{pacer, start, Call{Account: state.ID{1}, Reserved: Amounts{1, 500}}}
}

func (l *timeline) arrive(client policy.Client) *Permit {
	p, call := new(Permit), l.call
	call.Arrived, call.Caller = l.now, &caller{client}
	l.Open(p, &call, l.now)
	return p
}

func (l *timeline) send(client policy.Client) *Permit {
	p := l.arrive(client)
	p.Take(l.now)
	return p
}

// refuse sends first tries together, and has them all refused at once. It returns the last.
func (l *timeline) refuse(calls int, v policy.Verdict, limits *wire.Limits) *Permit {
	permits := make([]*Permit, calls)
	for i := range permits {
		permits[i] = l.send(firstTry)
	}
	for _, p := range permits {
		p.Refused(&v, limits, l.now)
	}
	return permits[calls-1]
}

// wait is how long a new call would have to wait.
func (l *timeline) wait(client policy.Client) time.Duration {
	return max(l.arrive(client).Look(l.now).Wait, 0)
}

// paced returns a timeline whose provider has just shown a limit of ten calls a second as spent.
func paced() *timeline {
	l := newTimeline()
	l.refuse(2, throttle, perMinute(wire.MeterRequests, 600, 0))
	return l
}

func perMinute(meter wire.Meter, limit, remaining int64) *wire.Limits {
	limits := wire.NoLimits()
	limits[meter] = wire.Reading{Limit: limit, Remaining: remaining, Reset: -1}
	return &limits
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %+v, want %+v", what, got, want)
	}
}

func TestWhichRefusalsDelayOtherCalls(t *testing.T) {
	spent, none := perMinute(wire.MeterRequests, 600, 0), new(wire.NoLimits())
	for name, c := range map[string]struct {
		calls   int
		verdict policy.Verdict
		limits  *wire.Limits
		want    time.Duration
	}{
		"one is about its own call":       {1, throttle, spent, 0},
		"two, at the stated rate":         {2, throttle, spent, 100 * millisecond},
		"two, at a stated rate of tokens": {2, throttle, perMinute(wire.MeterTokens, 60_000, 0), 500 * millisecond},
		"three with no figures, no burst": {3, throttle, none, 0},
		"a burst, at its message's rate":  {8, policy.Verdict{Class: policy.ClassThrottle, PerMinute: 300}, none, 200 * millisecond},
		"an outage":                       {3, policy.Verdict{Class: policy.ClassOverload}, none, 250 * millisecond},
		"a spent quota":                   {20, policy.Verdict{Class: policy.ClassQuota}, spent, 0},
		"requests that are too large":     {20, policy.Verdict{Class: policy.ClassOversize}, spent, 0},
		"requests above the stated limit": {20, throttle, perMinute(wire.MeterTokens, 499, 0), 0},
		"refusals about one request":      {20, policy.Verdict{Class: policy.ClassThrottle, OneRequest: true}, spent, 0},
		"a stated wait of over 3 s":       {20, policy.Verdict{Class: policy.ClassThrottle, Wait: 4 * second}, spent, 0},
	} {
		l := newTimeline()
		l.refuse(c.calls, c.verdict, c.limits)
		equal(t, name, l.wait(secondTry), c.want)
		l.call.Account = state.ID{2}
		equal(t, name+", on another account", l.wait(secondTry), 0)
	}
}

func TestHowLongEachCallMayBeHeld(t *testing.T) {
	impatient := secondTry
	impatient.Timeout = time.Minute
	for name, c := range map[string]struct {
		client           policy.Client
		hold             time.Duration
		thenGoesUpstream bool
	}{
		"a first try":                 {firstTry, 900 * millisecond, false},
		"a retry":                     {secondTry, 30 * second, false},
		"the last retry":              {lastTry, 30 * second, true},
		"a client that never retries": {neverRetries, 30 * second, true},
		"an unknown client":           {unknown, 30 * second, true},
		"a sixth of a timeout":        {impatient, 10 * second, false},
	} {
		l := paced()
		o := l.arrive(c.client).Look(l.now)
		equal(t, name, o.MaxHold, c.hold)
		equal(t, name+" then goes upstream", o.Advisory, c.thenGoesUpstream)
		equal(t, name+" can overtake", o.Overtake == 900*millisecond, c.client.Attempt == 0)
	}
}

func TestAFirstTryIsNotHeldForLessThanACallASecond(t *testing.T) {
	l := newTimeline()
	l.refuse(2, throttle, perMinute(wire.MeterRequests, 30, 0))
	equal(t, "a first try", l.wait(firstTry), 0)
	equal(t, "a retry", l.wait(secondTry), 2*second)
}

func TestPacingStepsAsideForAMinuteOnceAnAnswerShowsRoom(t *testing.T) {
	l, spent := paced(), perMinute(wire.MeterRequests, 600, 0)
	l.send(secondTry).Accepted(perMinute(wire.MeterRequests, 600, 5), l.now)
	equal(t, "after an answer with little room", l.wait(secondTry), 100*millisecond)
	l.send(secondTry).Accepted(perMinute(wire.MeterRequests, 600, 500), l.now)
	equal(t, "after one with much", l.wait(secondTry), 0)
	l.now += 59 * second
	l.send(secondTry).Accepted(spent, l.now)
	refused := l.refuse(2, throttle, spent)
	equal(t, "after refusals within the minute", l.wait(secondTry), 0)
	equal(t, "their callers' advice", refused.Guide(Wait{Length: second}, l.now), Guidance{AsSent: true})
	l.now += second
	l.refuse(2, throttle, spent)
	equal(t, "after refusals past the minute", l.wait(secondTry), 100*millisecond)
}

func TestPacingStepsAsideUnderOverdemandUnlessCallsAreRanked(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond, priorities int
		want                  time.Duration
	}{
		"a backlog that grows slowly": {10, 1, 16 * second},
		"a backlog of 9 s of work":    {40, 1, 8 * second},
		"demand that fits":            {8, 1, 30 * second},
		"priorities":                  {40, 2, 30 * second},
	} {
		l := paced()
		for i := 0; l.now-start < 30*second && l.arrive(secondTry).capacity.pacing(l.now); i++ {
			l.now += second / time.Duration(c.perSecond)
			l.call.Priority = i % c.priorities
			if p := l.arrive(firstTry); p.capacity.estimate.wait(1, l.now) <= 0 {
				p.Take(l.now)
			}
		}
		equal(t, name, (l.now - start).Truncate(second), c.want)
	}
}

func TestKeysOfOneOrganisationArePacedTogether(t *testing.T) {
	for name, c := range map[string]struct {
		organization string
		limit        int64
		want         time.Duration
	}{
		"the same":        {"org", 600, 100 * millisecond},
		"another":         {"other", 600, 0},
		"unequal limits":  {"org", 300, 0},
		"no organisation": {"", 600, 0},
	} {
		l, spent := newTimeline(), perMinute(wire.MeterRequests, 600, 0)
		l.send(firstTry).Named("org", spent, l.now)
		l.refuse(2, throttle, spent)
		l.call.Account = state.ID{2}
		l.send(firstTry).Named(c.organization, perMinute(wire.MeterRequests, c.limit, 0), l.now)
		equal(t, name, l.wait(secondTry), c.want)
	}
}

func TestAHangUpTeachesATimeout(t *testing.T) {
	l := newTimeline()
	hold := func(p *Permit) time.Duration { return p.Guide(Wait{}, l.now).Booking.Outlook.MaxHold }
	undelayed, waiting := l.arrive(firstTry), l.arrive(secondTry)
	leaving := [...]*Permit{l.arrive(firstTry), l.arrive(secondTry), l.arrive(secondTry)}
	leaving[0].Held()
	l.now += 12 * second
	undelayed.HungUp(l.now)
	equal(t, "after a caller that was not delayed", hold(l.arrive(secondTry)), 30*second)
	for i, p := range leaving {
		equal(t, "a waiting call, before the third hang-up", waiting.longestHold(waiting.learnedPatience(l.now)), 30*second)
		p.HungUp(l.now)
		if i == 0 {
			equal(t, "a later call", hold(l.arrive(secondTry)), 2*second)
		}
	}
	waiting.Held()
	o := waiting.Look(l.now)
	equal(t, "a call that has waited too long is refused", o.Wait > 0 && o.MaxHold == 0 && !o.Advisory, true)
	l.call.Agent = "other"
	equal(t, "another user-agent", hold(l.arrive(secondTry)), 30*second)
	l.call.Agent, l.now = "", l.now+5*time.Minute
	equal(t, "five minutes later", hold(l.arrive(secondTry)), 30*second)
}

func TestOnlyARetryThatCannotSucceedIsAnsweredHere(t *testing.T) {
	for _, class := range []policy.Class{policy.ClassQuota, policy.ClassOversize} {
		l := newTimeline()
		l.send(firstTry).Expect(Retry{Futile: class}, l.now)
		l.now += second
		equal(t, "a first try", l.arrive(firstTry).Look(l.now).Class, policy.ClassThrottle)
		l.call.Size++
		equal(t, "another request's retry", l.arrive(secondTry).Look(l.now).Class, policy.ClassThrottle)
		l.call.Size--
		retry := l.arrive(secondTry)
		o := retry.Look(l.now)
		reason, _ := retry.Explain(o)
		equal(t, "its retry", o.Class, class)
		equal(t, "the reason", reason, "remembered")
		equal(t, "one retry more than was expected", l.arrive(secondTry).Look(l.now).Class, policy.ClassThrottle)
	}
}

func TestAnEarlyRetryWaitsOutTheRestOfASplitWait(t *testing.T) {
	l := newTimeline()
	l.send(firstTry).Expect(Retry{In: time.Minute, Whole: 130 * second}, l.now)
	l.now += time.Minute
	equal(t, "another call", l.wait(firstTry), 0)
	retry := l.arrive(secondTry)
	o := retry.Look(l.now)
	reason, _ := retry.Explain(o)
	equal(t, "the reason", reason, "early_retry")
	equal(t, "its appointment", retry.Rebook(o, l.now).Outlook.Wait, 70*second)
	retry.Expect(Retry{In: time.Minute, Whole: 70 * second}, l.now)
	l.now += time.Minute
	equal(t, "the last retry", l.wait(lastTry), 10*second)
}

func TestAHiddenRetryIsKnownByItsSizeAndTime(t *testing.T) {
	l := newTimeline()
	l.send(hidesRetries).Expect(Retry{In: 2 * second}, l.now)
	l.now += second
	equal(t, "too early", l.arrive(hidesRetries).attempt(), 0)
	l.now += second
	equal(t, "on time", l.arrive(hidesRetries).attempt(), 1)
	equal(t, "one more", l.arrive(hidesRetries).attempt(), 0)
}

func TestABurstWithNoRetriesIsSpreadWhileRoomIsInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		client policy.Client
		before func(*timeline)
		spread bool
	}{
		"a new account":    {neverRetries, func(*timeline) {}, true},
		"one nearly spent": {neverRetries, func(l *timeline) { l.send(firstTry).Accepted(perMinute(wire.MeterRequests, 600, 30), l.now) }, true},
		"one with room":    {neverRetries, func(l *timeline) { l.send(firstTry).Accepted(perMinute(wire.MeterRequests, 600, 200), l.now) }, false},
		"a spent quota": {neverRetries, func(l *timeline) {
			l.send(neverRetries).Refused(&policy.Verdict{Class: policy.ClassQuota}, new(wire.NoLimits()), l.now)
		}, false},
		"an SDK that retries": {firstTry, func(*timeline) {}, false},
	} {
		l := newTimeline()
		c.before(l)
		for i := range 200 {
			l.now += l.wait(c.client)
			l.send(c.client)
			equal(t, name+": a call is delayed", l.now > start, c.spread && i >= 3)
		}
		equal(t, name+": all have left in 1.7 s", l.now-start <= 1700*millisecond, true)
	}
}

func TestARefusedFirstTryComesBackInTimeToBeHeld(t *testing.T) {
	for _, c := range []struct {
		client      policy.Client
		wait, wants time.Duration
	}{{firstTry, 5 * second, second}, {firstTry, 40 * second, 10 * second}, {secondTry, 40 * second, 40 * second}} {
		l := paced()
		p := l.arrive(c.client)
		o := p.Look(l.now)
		o.Wait, o.Guess = c.wait, false // as the queue finds, behind other calls
		reason, _ := p.Explain(o)
		equal(t, "the reason", reason, "pacing")
		equal(t, "the earliest return", p.Rebook(o, l.now).Outlook.Wait, c.wants)
	}
}

func TestAWaitThatOtherCallsDisproveIsLeftAsItCame(t *testing.T) {
	l, none, stated := newTimeline(), new(wire.NoLimits()), throttle
	stated.Wait = 2 * second
	first := l.refuse(1, stated, none).Guide(Wait{Length: stated.Wait}, l.now)
	equal(t, "the first refusal gets an appointment", !first.AsSent && first.Booking.Outlook.QueueID != state.ID{}, true)
	for range 3 {
		l.send(firstTry)
	}
	refused := l.refuse(1, stated, none)
	equal(t, "after calls were accepted in its wait", refused.Guide(Wait{Length: stated.Wait}, l.now).AsSent, true)
	equal(t, "unless the client would obey it anyway", refused.Guide(Wait{Length: stated.Wait, Heeded: true}, l.now).AsSent, false)
}
