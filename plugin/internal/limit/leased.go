package limit

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/policy"
)

// leasePoll is how soon a call that waits for another worker's lease looks again.
const leasePoll = 3 * time.Millisecond

// leased is the part of a claim that holds across a fleet. The local buckets apply
// as well, so no replica passes the limit alone, whatever becomes of the service.
type leased struct {
	shared    bool
	impatient bool
	// lookedAt is when the call first came, and waitingSince when it last began to wait for the service.
	lookedAt, waitingSince time.Duration
	looked, waiting        bool
	draws                  []leaseUse // by meter, once they are needed
	// verdict is that of the draw that binds, or fleet.Fits if none does.
	verdict fleet.Verdict
	price   *policy.Price
}

type leaseUse struct {
	fleet.LeaseUse
	open, held bool
	reporter   fleet.Reporter
}

// Join makes the ledger's limits hold across a fleet.
func (l *Ledger) Join(f *fleet.Fleet, config *policy.Config) { l.fleet, l.config = f, config }

// Digest implements fleet.Owner.
func (c *Reservation) Digest(suffix []byte) [16]byte {
	var text []byte
	add := func(part string) { text = append(binary.BigEndian.AppendUint32(text, uint32(len(part))), part...) }
	add(c.ledger.config.Name)
	add(c.Limit.Name)
	for _, selector := range c.Limit.Per {
		add(c.Bucket(selector))
	}
	sum := sha256.Sum256(append(text, suffix...))
	return [16]byte(sum[:])
}

// Family implements fleet.Owner.
func (c *Reservation) Family() uint64 {
	sum := sha256.Sum256([]byte(c.Limit.Name))
	return binary.BigEndian.Uint64(sum[:])
}

// drawAt returns a meter's draw, whether or not it is open.
func (c *Reservation) drawAt(i int) *leaseUse {
	for len(c.draws) < len(c.meters) {
		c.draws = append(c.draws, leaseUse{})
	}
	return &c.draws[i]
}

// draw returns a meter's draw, and opens it if need be.
func (c *Reservation) draw(i int, now time.Duration) *leaseUse {
	d := c.drawAt(i)
	if m := &c.meters[i]; !d.open {
		c.ledger.fleet.Open(&d.LeaseUse, c, c.id, m, c.rate(m), now)
		d.open, d.Reporter = true, d.reporter
	}
	d.Impatient = c.impatient
	return d
}

// drawn returns a meter's draw if the call has used it, or else nil.
func (c *Reservation) drawn(i int) *leaseUse {
	if i < len(c.draws) && c.draws[i].open {
		return &c.draws[i]
	}
	return nil
}

// lookAtLeases adds the fleet's part to the claim's outlook.
func (c *Reservation) lookAtLeases(now time.Duration) {
	if !c.looked {
		c.looked, c.lookedAt = true, now
	}
	patience := c.ledger.fleet.Patience()
	if !c.waiting {
		c.waitingSince = now
	} else if now-c.waitingSince >= patience {
		c.impatient = true
	}
	c.waiting = false
	for i := range c.meters {
		m := &c.meters[i]
		cost := capped(m, c.need(m))
		if cost == 0 {
			continue
		}
		d := c.draw(i, now)
		o, span := d.Look(cost, now), time.Duration(0)
		if hasBucket(m) {
			span = c.rate(m).RefillTime(cost)
		} else if o.Verdict == fleet.Exhausted || o.Verdict == fleet.Spent && d.Spent() < m.Amount {
			// The service cannot tell a reservation from what a dead replica held, but this replica knows its own.
			if a := c.ledger.read(c.id, now); a.inFlight(reservedKey(m.Unit), now) > 0 {
				o.Verdict, o.Wait = fleet.Exhausted, a.untilSettled(now)
			}
		}
		switch o.Verdict {
		case fleet.Spent:
			c.outlook.Class, c.outlook.Wait, c.outlook.Guess = policy.ClassQuota, o.Wait, false
			c.binding, c.verdict = m, o.Verdict
			return
		case fleet.Pending:
			o.Wait, span, c.waiting = leasePoll, 0, true
		case fleet.Fits:
			if !hasBucket(m) { // what a budget has to spare is no time
				continue
			}
		}
		if !c.considerLease(m, o.Wait, span, now) {
			continue
		}
		c.verdict, c.outlook.QueueID, c.outlook.MaxHold = o.Verdict, c.id, c.Limit.MaxWait
		if o.Verdict == fleet.Pending {
			c.outlook.QueueID, c.outlook.Guess = d.QueueID(), true
			c.outlook.MaxHold = now - c.lookedAt + 2*patience // the claim gives up before the queue would
		}
	}
}

func (c *Reservation) considerLease(m *policy.Meter, wait, span, now time.Duration) (binds bool) {
	if wait > longWait && hasBucket(m) {
		return c.considerRate(c.ledger.read(c.id, now), m, wait, span, now)
	}
	return c.consider(m, wait, span)
}

// AwaitsLease reports whether the last Look found the call held up only by the service.
func (c *Reservation) AwaitsLease() bool { return c.verdict == fleet.Pending }

// StopWaiting has the call decided by what the replica knows already, and reports whether it was waiting.
func (c *Reservation) StopWaiting() (was bool) {
	was, c.impatient, c.waiting = c.waiting, true, false
	return was
}

func (c *Reservation) takeLeases(now time.Duration, force bool) bool {
	var unleased bool
	for i := range c.meters {
		if m := &c.meters[i]; c.reservedOn(m) > 0 {
			d := c.draw(i, now)
			d.held = d.Take(capped(m, c.need(m)), force, now)
			if !d.held {
				return false
			}
			d.Correct(c.reservedOn(m), false, now)
			unleased = unleased || d.Unleased
		}
	}
	if unleased {
		c.ledger.fleet.NoteUnleased()
	}
	return true
}

// correctLeases is correct for the fleet. It also charges meters for which the call reserved nothing.
func (c *Reservation) correctLeases(now time.Duration, cost func(*policy.Meter) int64, final bool) {
	if !c.shared {
		return
	}
	for i := range c.meters {
		if m := &c.meters[i]; c.drawAt(i).held || cost(m) > 0 && m.Amount > 0 {
			d := c.draw(i, now)
			d.Correct(cost(m), final, now)
			d.held = !final
		}
	}
}
