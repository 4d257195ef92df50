package limit

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

// This file carries a bucket's use over when its figures change: by a reload, or as an override starts or ends.
// Use is kept in units, with two exceptions. A raise forgives debt. And what a higher override
// allowed does not become debt when it ends: under tpm: 1000, 15,000 used of 20,000 leave no room and no debt.

// change is a step from a label's figures to others.
type change struct {
	from *label
	// at is when it happened, and isEnd means that an override has expired or was removed.
	at    time.Duration
	isEnd bool
}

// changeTo returns the change since a label was written, if there has been a reload or an expiry.
// Rego can give one record other figures from call to call, and that is no change.
func (l *Ledger) changeTo(figures *policy.Figures, from *label, clock policy.Clock, now time.Duration) (c change, happened bool) {
	if from.until != 0 {
		sinceExpiry := clock.Now().Sub(time.Unix(from.until, 0))
		if sinceExpiry >= 0 {
			return change{from: from, at: now - sinceExpiry, isEnd: true}, true
		}
	}
	return change{from: from, at: l.LoadedAt, isEnd: from.until != 0 && figures.Until == 0}, from.checksum != l.checksum
}

// relabel brings a record's buckets and its label to the call's figures. The record is the reservation's, or its tenant's share.
func (r *Reservation) relabel(to *record, counters counterSet, now time.Duration) {
	old := &r.ledger.label
	if old.decode(to) {
		c, happened := r.ledger.changeTo(&r.figures, old, r.call, now)
		r.figures.AfterExpiry = r.figures.AfterExpiry || happened && c.isEnd
		for _, counter := range counters {
			rate, isRate := counter.Counter.(interface{ bucketRate() bucket.Rate })
			if happened && isRate {
				c.carryOver(to, counter.meter, rate.bucketRate())
			}
		}
	}
	r.writeLabel(to)
}

// meter returns the label's figures for a meter, or nil if they were 0.
func (l *label) meter(m *policy.Meter) *policy.Meter {
	i := slices.IndexFunc(l.meters, func(old policy.Meter) bool { return keyOf(&old) == keyOf(m) })
	if i < 0 || l.meters[i].Amount == 0 {
		return nil
	}
	return &l.meters[i]
}

// carryOver moves a meter's bucket to its new rate, which for a share is a part of the meter's.
func (c *change) carryOver(r *record, m *policy.Meter, rate bucket.Rate) {
	b, before := r.find(keyOf(m)), c.from.meter(m)
	if b == nil || before == nil || m.Amount == 0 || before.Amount == m.Amount {
		return
	}
	old := rate
	old.Amount, old.Burst, old.Keeps = before.Amount, before.Burst, rate.Burst
	if r.fraction > 0 {
		old.Burst = max(1, int64(float64(old.Burst)*float64(r.fraction)))
	}
	at := max(c.at, b.UpdatedAt())
	used := b.Used(old, at)
	debt := max(used-float64(old.Burst), 0)
	switch {
	case rate.Amount > old.Amount && !c.isEnd:
		used -= debt * bucket.ForgivenPart(old.Amount, rate.Amount)
	case rate.Amount < old.Amount && c.from.until != 0:
		used = min(used, float64(rate.Burst)+debt*float64(rate.Amount)/float64(old.Amount))
	}
	b.Set(rate, at, used)
}

// followLabel readies a call's settlement for figures that have changed while it was in flight.
func (r *Reservation) followLabel() {
	present := &r.ledger.label
	if r.record.labelHeader().fingerprint == r.fingerprint() || !present.decode(&r.record) {
		return
	}
	for i := range r.rates {
		c := &r.rates[i]
		m := present.meter(c.meter)
		if m != nil {
			c.owesNothing = r.figures.Until != 0 && m.Amount < c.meter.Amount
			c.rate.Amount, c.rate.Burst = m.Amount, m.Burst
		}
	}
}

// lastingAmount returns a meter's figure once the override has ended.
func lastingAmount(figures *policy.Figures, m *policy.Meter) int64 {
	for i := range figures.Lasting {
		if keyOf(&figures.Lasting[i]) == keyOf(m) {
			return figures.Lasting[i].Amount
		}
	}
	return m.Amount
}

// waitAtMostUntilEnd shortens a wait that a lower override causes.
func waitAtMostUntilEnd(wait time.Duration, figures *policy.Figures, m *policy.Meter, clock policy.Clock) time.Duration {
	if wait <= 0 || m == nil || lastingAmount(figures, m) <= m.Amount {
		return wait
	}
	return min(wait, max(time.Unix(figures.Until, 0).Sub(clock.Now()), time.Second))
}
