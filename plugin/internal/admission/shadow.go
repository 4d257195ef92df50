package admission

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

func (a *Admitter) shadows(l *policy.Limit) bool { return l.Shadow || a.config.Shadow }

// shadow is one gate round all of a call's limits that are in shadow. It lets every call pass.
// It must follow the gates whose Take can fail, since it reports what it finds at once.
type shadow struct{ *Reservation }

func (shadow) Look(time.Duration) gate.Outlook { return gate.Outlook{} }

// Take does what the queue would: it charges all the limits or, if one would refuse, none.
// The call goes on, so its use is counted either way.
func (s shadow) Take(now time.Duration) bool {
	refused := false
	for i := range s.limits {
		refused = refused || s.wraps(&s.limits[i]) && s.wouldRefuse(&s.limits[i], now)
	}
	for i := range s.limits {
		if l := &s.limits[i]; s.wraps(l) && (refused || !l.Overdraw(now)) {
			l.Witness()
		}
	}
	return true
}

func (s shadow) wraps(l *limit.Reservation) bool {
	return s.admitter.shadows(l.Limit) && !l.Unsettled()
}

func (s shadow) wouldRefuse(l *limit.Reservation, now time.Duration) bool {
	o := l.Look(now)
	if !o.Hopeless() && (o.Wait <= o.MaxHold || o.Guess && o.MaxHold > 0) {
		return false
	}
	reason, _ := l.Explain(o)
	s.admitter.observer.WouldRefuse(s.request.Call, o.Class, reason)
	return true
}

// Neither of these is called: this gate refuses nothing, and only the permit follows it, whose Take never fails.
func (shadow) Undo(time.Duration)                            {}
func (shadow) Explain(gate.Outlook) (reason, message string) { return "", "" }
