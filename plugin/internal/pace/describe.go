package pace

import (
	"math/bits"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// Account returns the call's.
func (p *Permit) Account() state.ID { return p.call.Account }

var evidenceInWords = [...]string{
	showsRoom:        "although its headers showed room",
	showsNothing:     "with no figures",
	showsLimit:       "and named a limit",
	showsSpentMinute: "and its headers showed a limit as spent",
}

// Describe adds to a status what is believed of an account, and why. It returns the ID of the account's wait queue.
func (pacer *Pacer) Describe(account state.ID, to *status.Account, now time.Duration) state.ID {
	var p Permit
	pacer.Peek(&p, &Call{Account: account}, now)
	c := &p.capacity
	h, e := &c.history, &c.estimate
	refused := bits.OnesCount64(h.refused << min(h.sent-h.newest, 64))
	evidence := "it refused " + strconv.Itoa(refused) + " of the last " + strconv.FormatUint(min(h.sent, 64), 10) + " calls"
	switch {
	case c.pacing(now) && e.overloaded:
		to.Belief, to.Evidence = status.Overloaded, evidence
	case c.pacing(now):
		to.Belief, to.Evidence = status.Paced, evidence+", "+evidenceInWords[e.evidence]
		to.Rate, to.RateUnit, to.RateFrom = e.rate, e.meter.String(), "guessed"
		if e.measured && e.rate != e.prior {
			to.RateFrom = "measured"
		} else if e.stated > 0 {
			to.RateFrom = "stated"
		}
	case c.steppedAside(now) && h.refusedLately(now):
		to.Belief, to.Evidence = status.NotPaced, evidence+", and holding others would not help"
	case h.refusedLately(now):
		to.Evidence = evidence + ", which is too little to hold others"
	}
	return p.capacityID
}
