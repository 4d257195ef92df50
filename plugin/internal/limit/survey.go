package limit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Survey goes through a ledger's records, a row at a time. It changes nothing, and allocates only in Keep.
type Survey struct {
	// Wants says whether a tenant's buckets are of interest. Those that all callers share always are.
	Wants func(tenant string) bool

	ledger *Ledger
	// limits are the configuration's. hasOthers means that Rego can make more.
	limits    map[string]*policy.Limit
	hasOthers bool
	row       uint64
	wall      fixedClock

	record record
	label  label
	bucket status.Bucket
}

type fixedClock struct{ time time.Time }

func (c *fixedClock) Now() time.Time { return c.time }

// Survey starts one. regoLimits says that the policy can add limits to the configuration's.
func (l *Ledger) Survey(regoLimits bool) *Survey {
	s := &Survey{ledger: l, limits: make(map[string]*policy.Limit, len(l.config.Limits)), hasOthers: regoLimits}
	for _, limit := range l.config.Limits {
		s.limits[limit.Name] = limit
	}
	return s
}

// Done reports whether every row has been read.
func (s *Survey) Done() bool { return s.row == rows }

// Next shows visit the buckets of one more row, and returns how many records it has read. A bucket is valid only during the visit.
func (s *Survey) Next(wall time.Time, now time.Duration, visit func(id state.ID, b *status.Bucket)) (records int) {
	s.wall.time = wall
	s.ledger.records.Scan(s.row, now, func(id state.ID, stored []byte) {
		records++
		s.record.id = id
		s.ledger.decode(&s.record, stored, now)
		if l := &s.label; l.decode(&s.record) && l.naming != unnamed && (l.isShared || s.Wants(l.tenant)) && s.describe(now) {
			visit(id, &s.bucket)
		}
	})
	s.row++
	return records
}

// Keep returns a lasting copy of the bucket that is being visited.
func (s *Survey) Keep() *status.Bucket {
	b := s.bucket
	b.Limit, b.Tenant, b.Per, b.Meters = strings.Clone(b.Limit), strings.Clone(b.Tenant), strings.Clone(b.Per), slices.Clone(b.Meters)
	for i := range b.Meters {
		m := &b.Meters[i]
		m.Meter = policy.MeterName(policy.Unit(m.Unit), time.Duration(m.WindowMs)*time.Millisecond)
	}
	return &b
}

// describe goes by the figures that the next call would meet. It reports whether the limit still exists.
func (s *Survey) describe(now time.Duration) bool {
	l, config := &s.label, s.ledger.config
	s.bucket = status.Bucket{Limit: l.limit, Tenant: l.tenant, Per: l.per, Shared: l.isShared, Shadow: config.Shadow, Meters: s.bucket.Meters[:0]}
	figures, isLeased := policy.Figures{Meters: l.meters}, s.ledger.fleet != nil
	limit := s.limits[l.limit]
	if limit != nil {
		figures, isLeased = limit.FiguresOf(l.tenant, cmp.Or(l.key, l.tenant), &s.wall), isLeased && !limit.ProxyScope
		s.bucket.Shadow, s.bucket.OverrideUntil = config.Shadow || limit.Shadow, figures.Until
	}
	s.bucket.Share = float64(s.record.fraction)
	for i := range figures.Meters {
		m := &figures.Meters[i]
		level := status.Level{Unit: uint8(m.Unit), Limit: m.Amount, Size: m.Amount, WindowMs: m.Window.Milliseconds()}
		if isRefundable(m.Unit) {
			level.Reserved = s.record.inFlight(reservedKey(m.Unit), now)
		}
		used := s.measure(&level, m, &figures, now)
		if isLeased && m.Amount > 0 {
			s.measureFleet(&level, m, now)
		}
		if level.Fleet {
			used = float64(level.Used)
		}
		level.WaitMs = waitAtMostUntilEnd(s.finish(&level, m, used), &figures, m, &s.wall).Milliseconds()
		s.bucket.Meters = append(s.bucket.Meters, level)
	}
	return limit != nil || s.hasOthers
}

// measure sets what this proxy has counted. For a rate it returns that with its fraction.
func (s *Survey) measure(level *status.Level, m *policy.Meter, figures *policy.Figures, now time.Duration) (used float64) {
	if share := s.bucket.Share; share > 0 && m.Amount > 0 {
		level.Limit = max(1, int64(float64(m.Amount)*share+0.5))
		level.Size = level.Limit
	}
	switch {
	case m.Unit == policy.UnitConcurrency:
		level.Used = s.ledger.slotsInUse(&s.record, level.Limit, now)
	case m.Unit == policy.UnitMoney:
		level.Used = useOfBudget(&s.record, m, s.wall.time).micros
	case m.Amount > 0:
		size := orElse(m.Burst, m.Amount)
		for _, stored := range s.label.meters {
			if keyOf(&stored) == keyOf(m) && stored.Amount == m.Amount && m.Burst == 0 {
				size = stored.Burst // which may be the provider's
			}
		}
		rate := bucket.Rate{Amount: m.Amount, Window: m.Window, Burst: size, DoubleDebt: m.Unit == policy.UnitTokens, Keeps: lastingAmount(figures, m)}
		if s.bucket.Share > 0 {
			rate = partOf(rate, s.bucket.Share)
		}
		c, happened := s.ledger.changeTo(figures, &s.label, &s.wall, now)
		if happened {
			c.carryOver(&s.record, m, rate)
		}
		used = s.record.bucket(m).Used(rate, now)
		level.Size, level.Used = rate.Burst, whole(used)
	}
	return used
}

// measureFleet puts the whole fleet's use in its place, if this replica has heard it.
func (s *Survey) measureFleet(level *status.Level, m *policy.Meter, now time.Duration) {
	var use fleet.LeaseUse
	s.ledger.fleet.Open(&use, nil, s.record.id, m, bucket.Rate{Amount: m.Amount, Window: m.Window, Burst: level.Size}, now)
	used, age, known := use.Peek(now)
	if m.Unit == policy.UnitMoney {
		used += level.Reserved
	}
	if known {
		level.Used, level.Fleet, level.AgeMs = max(used, level.Used), true, age.Milliseconds()
	}
}

// finish works out the debt, and returns the wait for room for one unit.
func (s *Survey) finish(level *status.Level, m *policy.Meter, used float64) time.Duration {
	over := level.Used - level.Size
	switch {
	case over < 0 || m.Amount == 0 || m.Unit == policy.UnitConcurrency:
	case m.Unit != policy.UnitMoney:
		level.Debt = over
		return time.Duration(min((used+1-float64(level.Size))*float64(m.Window)/float64(level.Limit), float64(bucket.Forever)))
	case over >= level.Reserved:
		return policy.PeriodEnd(m.Window, s.wall.time).Sub(s.wall.time)
	}
	return 0
}
