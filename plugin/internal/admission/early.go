package admission

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// This file admits a call before its whole body is known.

// undecided lets a call go on to be decided later.
var undecided = Decision{Outcome: gate.Pass}

func (r *Reservation) reserveByHeaders(request Request, now time.Duration) Decision {
	rules := request.Call.Admit()
	needsBody := func(l *policy.Limit) bool { return needsBody(l, request.Call) }
	if rules.ReadsBody || rules.Deny == "" && (len(rules.Limits) == 0 || slices.ContainsFunc(rules.Limits, needsBody)) {
		return undecided
	}
	r.request, r.rules = request, rules
	limits, denial := r.applyingLimits()
	if denial != "" {
		return r.deny(denial)
	}
	r.openLimits(limits, now)
	d := r.passGates(now)
	if d.Outcome == gate.Hold && !request.CanWait {
		r.StopWaiting(now)
		return undecided
	}
	return r.conclude(d, now)
}

func needsBody(l *policy.Limit, call *policy.Call) bool {
	perModel := slices.ContainsFunc(l.Per, func(s policy.Selector) bool { return s.Kind == policy.SelectModel })
	return l.ChecksModel() || perModel && call.Target.Model == "" || slices.ContainsFunc(l.Meters, func(m policy.Meter) bool {
		return m.Unit != policy.UnitRequests && m.Unit != policy.UnitConcurrency
	})
}

func (r *Reservation) reserveOnEstimate(request Request, now time.Duration) Decision {
	a := r.admitter
	leases := a.config.Fleet.Enabled()
	if !leases && !r.MayWait(request.Call, request.Demand.Model, now) {
		return undecided
	}
	r.request = a.troubles.complete(request)
	r.rules = r.request.Call.Admit()
	if r.holdsLimits() {
		return r.conclude(r.passGates(now), now)
	}
	doubtful := r.request.Call.Doubtful
	limits, _ := r.boundDoubt(slices.DeleteFunc(slices.Clone(r.rules.Limits), func(l *policy.Limit) bool {
		// Of the limits that may be another model's, only those matter that the call could wait for.
		// A limit in shadow is judged once, by the whole body.
		return l.Shadow || !l.Applies(r.request.Call) || doubtful && l.MaxWait == 0 && (!leases || l.ProxyScope)
	}))
	for {
		r.openLimits(limits, now)
		d := r.passGates(now)
		refuser, byLimit := d.Gate.(*limit.Reservation)
		if d.Outcome != gate.Refuse || !byLimit || !doubtful {
			return r.conclude(d, now)
		}
		// That may be another model's limit, and this call's own could still be waited for.
		limits = slices.DeleteFunc(limits, func(l *policy.Limit) bool { return l == refuser.Limit })
		r.paced = false
	}
}

// revise replaces what was taken on an estimate by what the whole request needs. Where the two
// are on the same record the call keeps its turn, and one that has waited keeps it even without room.
func (r *Reservation) revise(limits []*policy.Limit, now time.Duration) {
	estimated := r.limits
	defer func() { // also after a panic, as nothing else knows of them now
		for i := range estimated {
			estimated[i].Undo(now)
		}
	}()
	r.limits = nil
	r.openLimits(limits, now)
	for i := range r.limits {
		for j := range estimated {
			if l := &r.limits[i]; l.QueueID() == estimated[j].QueueID() {
				l.Inherit(&estimated[j], r.waited > 0, now)
			}
		}
	}
}

// MayWait reports whether the rest of the call's body could lead to a wait. model is "" if the body has yet to name one.
func (r *Reservation) MayWait(call *policy.Call, model string, now time.Duration) bool {
	a := r.admitter
	if a.pacer != nil && a.troubles.paced.Read(a.pacedID(call), now) != nil {
		return true
	}
	if !a.someLimitWaits || r.holdsLimits() {
		return false
	}
	possible := *call
	possible.Model = strings.ToLower(cmp.Or(call.Target.Model, model))
	possible.Doubtful = possible.Model == ""
	rules := possible.Admit()
	// A rule on the call's size may bring a limit that it does not bring yet.
	return rules.ReadsOptions || slices.ContainsFunc(rules.Limits, func(l *policy.Limit) bool { return canHold(l) && l.Applies(&possible) })
}

// troubles remembers the API keys whose calls have lately been held or refused.
type troubles struct {
	// latest is this worker's, by the key's digest. A model that no provider has accepted could be any text, so it is not shared.
	latest map[string]trouble
	// paced has an entry for each account that pacing may hold, whichever worker found that out.
	paced *state.Table
}

// trouble is a key's latest such call. Python SDKs put the model last, so it is the best guess at the rest of that key's next large body.
type trouble struct {
	model     string
	maxTokens int64
	// pacedUntil is what this worker last wrote as the expiry of its account's entry in paced.
	pacedUntil time.Duration
}

const maxTroubles, troubleLife = 1024, time.Minute

func newTroubles(space *state.Space) troubles {
	t := troubles{map[string]trouble{}, space.Table("paced-keys", 1024, 4096)}
	t.paced.Expendable = true
	return t
}

// pacedID names the call's upstream account, but for its model, which may not be known yet.
func (a *Admitter) pacedID(call *policy.Call) state.ID {
	hash := a.space.Hash(state.ID{})
	for _, selector := range a.config.Pacing.Account {
		if selector.Kind != policy.SelectModel {
			hash.Text(call.SelectBucket(selector))
		}
	}
	return hash.ID()
}

// noteTrouble records that the call was held or refused. pacing says that the key's calls may be paced until a while after wait.
func (r *Reservation) noteTrouble(pacing bool, wait, now time.Duration) {
	t, key := &r.admitter.troubles, r.request.Call.Key()
	if len(t.latest) >= maxTroubles {
		clear(t.latest)
	}
	noted := trouble{strings.Clone(r.request.Call.Model), r.request.Demand.MaxTokens, t.latest[key].pacedUntil}
	if until := now + min(max(wait, 0), 10*time.Minute) + troubleLife; pacing && until > noted.pacedUntil+troubleLife/8 {
		noted.pacedUntil = until
		var present byte
		state.Change(t.paced, r.admitter.pacedID(r.request.Call), now, &present, func() time.Duration { return until })
	}
	t.latest[key] = noted
}

// complete guesses the rest of a request from its start. The guess goes into a copy of the call.
func (t *troubles) complete(request Request) Request {
	body, latest := request.Demand.Request, t.latest[request.Call.Key()]
	if body.Model == "" {
		body.Model, body.Doubtful = latest.model, true
	}
	body.MaxTokens = cmp.Or(body.MaxTokens, latest.maxTokens)
	if request.Length > body.Bytes {
		body.InputTokens = int64(float64(body.InputTokens) * float64(request.Length) / float64(max(body.Bytes, 1)))
	}
	request.Call = new(*request.Call)
	request.Demand = Describe(request.Call, body)
	request.Demand.Doubtful = false // the guess may choose a record, as the whole body will correct it
	return request
}
