// Package limit enforces the operator's limits. A call reserves an estimate of its cost when
// it arrives, and settles to the real usage when it ends.
//
// For example, a limit has tpm: 10000 and concurrency: 5. A call opens a [Reservation] on it, which
// has one [Counter] for the tokens and one for the slots. Take charges 900 tokens and a slot, to both
// counters or to neither. The answer reports 400 tokens, so Settle refunds 500 and frees the slot.
//
// It never touches a stream or the host, and must not import filter or abi.
package limit

import (
	"cmp"
	"math"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// rows never changes, so that use survives a change of capacity.
	rows = 32768
	// A worker that holds slots shows that it is alive at this interval. Its slots
	// are void once it has been silent for three intervals.
	heartbeatInterval = 5 * time.Second
)

// Ledger is one worker's access to the counts of all limits.
type Ledger struct {
	Pricer Pricer
	// Namer, if not nil, has records say whose they are, so that Survey can list them.
	Namer Namer
	// LoadedAt is when the configuration was loaded. StartedAt is when the proxy started, if its records are older.
	LoadedAt, StartedAt time.Duration

	config                         *policy.Config
	space                          *state.Space
	records, heartbeats, histories *state.Table
	fleet                          *fleet.Fleet // nil unless limits hold across proxies
	// checksum is the configuration's.
	checksum uint32
	// gauges are those of the budgets that this proxy counts alone, by its monotonic clock.
	gauges fleet.Gauges

	// openSlots is how many slots this worker holds, and heartbeatAt when it last showed that it is alive.
	openSlots   int
	heartbeatAt time.Duration

	// These are only memory to reuse.
	history history
	encoded []byte
	label   label
}

// NewLedger returns a ledger for a configuration's limits. f may be nil.
func NewLedger(space *state.Space, config *policy.Config, f *fleet.Fleet) *Ledger {
	histories := space.Table("histories", rows/2, (config.Capacity+3)/4)
	histories.Expendable = true
	return &Ledger{
		config: config, space: space, fleet: f, checksum: config.Checksum(),
		Pricer:      Pricer{&config.Prices, deployments{}},
		records:     space.Table("limits", rows, config.Capacity),
		heartbeats:  space.Table("beats", 64, 4096),
		histories:   histories,
		heartbeatAt: -heartbeatInterval,
	}
}

// Tend does the upkeep that is due, and returns when it must next be called.
func (l *Ledger) Tend(now time.Duration) time.Duration {
	l.gauges.Expire(int64(now))
	return min(l.Heartbeat(now), now+l.gauges.Until(int64(now)))
}

// Heartbeat keeps this worker's slots alive, and returns when it must next be called.
func (l *Ledger) Heartbeat(now time.Duration) time.Duration {
	if l.openSlots == 0 {
		return bucket.Forever
	}
	l.showAlive(now)
	return l.heartbeatAt + heartbeatInterval
}

func (l *Ledger) showAlive(now time.Duration) {
	if now < l.heartbeatAt || now >= l.heartbeatAt+heartbeatInterval {
		l.heartbeatAt = now
		var alive byte
		state.Change(l.heartbeats, state.ID{l.space.Worker}, now, &alive, func() time.Duration { return now + 3*heartbeatInterval })
	}
}

func (l *Ledger) isDead(h holder, now time.Duration) bool {
	return h.worker != l.space.Worker && l.heartbeats.Read(state.ID{h.worker}, now) == nil
}

// slotsInUse counts a record's slots. Only when none seems free does it spend time on finding those of dead workers.
func (l *Ledger) slotsInUse(r *record, limit int64, now time.Duration) int64 {
	inUse := r.slots()
	if inUse >= limit {
		for _, h := range r.holders {
			if l.isDead(h, now) {
				inUse -= h.slots
			}
		}
	}
	return inUse
}

// read brings a copy of a record up to date.
func (l *Ledger) read(r *record, now time.Duration) { l.decode(r, l.records.Read(r.id, now), now) }

// decode leaves out the calls that were in flight in an earlier process. What they reserved stays charged.
func (l *Ledger) decode(r *record, stored []byte, now time.Duration) {
	r.decode(stored, now)
	if l.StartedAt > 0 && r.timing().admittedAt < l.StartedAt {
		r.dropNotes(math.MinInt64, timingKey-1)
	}
}

// change reads a record, and stores it atomically once edit has changed it. edit may run several
// times. It returns the time until which the buckets must be kept, or 0 to store nothing.
func (l *Ledger) change(r *record, now time.Duration, edit func() (until time.Duration)) {
	l.records.Rewrite(r.id, now, func(old []byte, expiry time.Duration) ([]byte, time.Duration) {
		l.decode(r, old, now)
		bucketsUntil := cmp.Or(r.timing().bucketsUntil, expiry)
		until := edit()
		if until == 0 {
			return nil, 0
		}
		until = r.keepUntil(max(until, bucketsUntil), now)
		l.encoded = r.encode(l.encoded)
		return l.encoded, until
	})
}
