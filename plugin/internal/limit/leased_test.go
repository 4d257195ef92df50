package limit

import (
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/ratelimit"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// replica is a proxy whose first worker is in a fleet. It is that worker's fleet.Link.
type replica struct {
	*proxy
	service  *ratelimit.Service
	down     bool
	frames   [][]byte
	unleased int
}

// At these prices the call small reserves 0.9 and costs 0.3.
const priced = `"fleet": {"cluster": "c"}, "prices": {"m": {"input": 1000, "output": 2000}}, `

func newReplica(t *testing.T, service *ratelimit.Service, members, limit string) *replica {
	r := &replica{proxy: newProxyWith(t, members, limit), service: service}
	r.now = time.Duration(time.Date(2026, time.March, 10, 14, 20, 0, 0, time.UTC).UnixNano())
	l := r.ledgers[0]
	l.fleet = fleet.New(l.space, &l.config.Fleet, l.config.Capacity, r, r.now, r.Now())
	return r
}

func (r *replica) Call(frame []byte, _ time.Duration) (uint32, bool) {
	r.frames = append(r.frames, slices.Clone(frame))
	return uint32(len(r.frames)), true
}

func (*replica) Wake(_, _ time.Duration)        {}
func (*replica) Leased(state.ID, time.Duration) {}
func (*replica) Health(string)                  {}

func (r *replica) Note(e fleet.Event) {
	if e == fleet.Unleased {
		r.unleased++
	}
}

// tick lets time pass, and has the service answer all that is then asked.
func (r *replica) tick(d time.Duration) {
	r.now += d
	f, answered := r.ledgers[0].fleet, len(r.frames)
	for f.Tick(r.now); answered < len(r.frames); answered++ {
		body, err := r.service.Answer(r.Now(), r.frames[answered])
		if err != nil {
			r.t.Fatal(err)
		}
		if r.down {
			body = nil
		}
		f.Answered(uint32(answered+1), body, "", r.now)
	}
}

func (r *replica) arrive(model string, w work) *sent {
	s := r.prepare(w)
	s.facts.Model = model
	return r.openOn(0, s)
}

// try waits for any lease, and takes the call if it fits.
func (r *replica) try(s *sent) refusal {
	r.t.Helper()
	for range 100 {
		if o := s.r.Look(r.now); !AwaitsLease(&o) {
			break
		}
		r.tick(20 * time.Millisecond)
	}
	got := r.refusalOf(s)
	equal(r.t, "it is taken", s.r.Take(r.now), got == refusal{})
	return got
}

func TestReplicasShareARate(t *testing.T) {
	var service ratelimit.Service
	first, second := newReplica(t, &service, priced, `"rpm": 3`), newReplica(t, &service, priced, `"rpm": 3`)
	s := first.arrive("m", small)
	o := s.r.Look(first.now)
	equal(t, "a cold replica waits for a lease", AwaitsLease(&o), true)
	equal(t, "for twice its patience at most", o.MaxHold, 2*time.Second)
	for range 3 {
		equal(t, "within the limit", first.try(first.arrive("m", small)), refusal{})
	}
	first.tick(time.Second)
	second.now = first.now
	s = second.arrive("m", small)
	equal(t, "on the other replica", second.try(s),
		refusal{policy.ClassThrottle, "l:rpm", `Reached the limit "l" for tenant "a" on rpm: Limit 3, Remaining 0, Requested 1.`})
	equal(t, "its headers", s.left(RefundNothing).requests, 0)
	equal(t, "another tenant", second.try(second.arrive("m", work{team: "b"})), refusal{})
}

func TestABudgetIsReservedSpentAndRefunded(t *testing.T) {
	r := newReplica(t, &ratelimit.Service{}, priced, `"budget": {"day": 0.9}, "reserve": "max"`)
	s := r.arrive("m", small)
	equal(t, "the first call", r.try(s), refusal{})
	equal(t, "while it holds all", r.try(r.arrive("m", small)),
		refusal{policy.ClassThrottle, "l:budget/day", `Calls in progress hold what is left of the limit "l" for tenant "a" on budget/day: Limit 0.9, Spent 0.`})
	charge := s.r.Charge(&Cost{policy.UnitMoney: 900_000})
	s.r.Settle(&charge.Cost, r.now)
	r.tick(5 * time.Second)
	spent := refusal{policy.ClassQuota, "l:budget/day", `Reached the limit "l" for tenant "a" on budget/day: Limit 0.9, Spent 0.9.`}
	equal(t, "once it is spent", r.try(r.arrive("m", small)), spent)

	recharge := func(chargedOn time.Time) {
		cost := r.arrive("m", small).r.Recharge(&charge, new(small.usage()), &Spend{}, chargedOn, r.now)
		equal(t, "the real cost", cost[policy.UnitMoney], 300_000)
		r.tick(5 * time.Second)
	}
	recharge(r.Now().AddDate(0, 0, -1))
	equal(t, "after a refund of yesterday's", r.try(r.arrive("m", small)), spent)
	recharge(r.Now())
	equal(t, "after a refund of today's", r.try(r.arrive("m", small)), refusal{})
}

func TestABudgetCountsTheMoneyOfACallThatShadowWouldRefuse(t *testing.T) {
	r := newReplica(t, &ratelimit.Service{}, priced, `"budget": {"day": 0.3}`)
	s := r.arrive("m", small)
	s.r.Witness()
	r.settle(s)
	r.tick(5 * time.Second)
	equal(t, "the next call", r.try(r.arrive("m", small)).class, policy.ClassQuota)
}

func TestABudgetRefusesACallWithNoPrice(t *testing.T) {
	r := newReplica(t, &ratelimit.Service{}, priced, `"budget": {"day": 10}`)
	got := r.try(r.arrive("other", small))
	equal(t, "class", got.class, policy.ClassQuota)
	equal(t, "reason", got.reason, "l:no_price")
}

func TestWhenTheServiceIsDown(t *testing.T) {
	for onFailure, c := range map[string]struct {
		want     refusal
		unleased int
	}{
		"continue": {unleased: 1},
		"refuse":   {want: refusal{policy.ClassThrottle, "l:unavailable", `The service that counts the limit "l" for tenant "a" cannot be reached.`}},
	} {
		r := newReplica(t, &ratelimit.Service{}, `"fleet": {"cluster": "c", "on_failure": "`+onFailure+`"}, `, `"rpm": 60, "tpm": 6000`)
		r.down = true
		equal(t, onFailure, r.try(r.arrive("m", small)), c.want)
		equal(t, onFailure+": unleased calls", r.unleased, c.unleased)
	}
}

func TestACallThatCannotWaitForALeaseGoesByTheReplicasShare(t *testing.T) {
	r := newReplica(t, &ratelimit.Service{}, priced, `"rpm": 60`)
	s := r.arrive("m", small)
	s.r.Look(r.now)
	equal(t, "it was waiting", s.r.StopAwaitingService(), true)
	equal(t, "it is taken", s.r.Take(r.now), true)
	equal(t, "unleased calls", r.unleased, 1)
}
