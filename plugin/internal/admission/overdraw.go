package admission

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
)

// This file is for work that the provider has begun, which it is too late to hold or refuse.

// Check returns why the limits or the policy would refuse a call, or nil. It charges nothing.
func (r *Reservation) Check(request Request, now time.Duration) *Refusal {
	r.request, r.rules = request, request.Call.Admit()
	limits, denial := r.applyingLimits()
	r.openLimits(limits, now)
	r.listLimits(now)
	d := r.admitter.queue.Preview(&r.ticket, now)
	switch {
	case denial != "" && !r.admitter.config.Shadow:
		return r.deny(denial).Refusal
	case d.Outcome == gate.Refuse && !limit.AwaitsLease(&d.Outlook):
		return r.refuse(&d, now).Refusal
	}
	return nil
}

// Overdraw charges a call whether or not it fits, and returns what Check would.
func (r *Reservation) Overdraw(request Request, now time.Duration) *Refusal {
	refusal := r.Check(request, now)
	shadow{r}.Take(now)
	for i := range r.limits {
		if l := &r.limits[i]; !l.Unsettled() && !l.Overdraw(now) {
			l.Witness()
		}
	}
	r.state, r.passedAt = Reserved, now
	return refusal
}

// ShowToPacer follows Overdraw, so that the pacer learns from the call's answer.
func (r *Reservation) ShowToPacer(now time.Duration) {
	if pacer := r.admitter.pacer; pacer != nil {
		call := r.describeToPacer()
		pacer.Open(&r.permit, &call, now)
		r.paced = r.permit.Take(now)
	}
}

// PassAnyway is Overdraw for a call that waits, and can wait no longer.
func (r *Reservation) PassAnyway(now time.Duration) *Refusal {
	r.StopWaiting(now)
	return r.Overdraw(r.request, now)
}
