package wire

import (
	"math"
	"strconv"
	"time"
)

// Meter is something that a provider's limit headers count.
type Meter uint8

// The meters of the normalised headers.
const (
	MeterRequests Meter = iota
	MeterTokens
	MeterInputTokens
	MeterOutputTokens
	NumMeters
)

var meterNames = [NumMeters]string{"requests", "tokens", "input-tokens", "output-tokens"}

// String returns the meter's name as it ends a header.
func (m Meter) String() string {
	if m >= NumMeters {
		return "unknown"
	}
	return meterNames[m]
}

// Spelling is how a provider writes one meter's limit in its headers.
type Spelling struct {
	Meter Meter
	// The header names, "" where there is none. WindowHeader holds seconds.
	Limit, Remaining, Reset, WindowHeader string
	// Window applies where WindowHeader is absent.
	Window time.Duration
	// Rounding is what the remaining figure is rounded to, or 0 if it is exact.
	Rounding int64
	// Refills means that the reset is when a continuously refilled bucket is full.
	Refills bool
}

// Reading is one meter's state.
type Reading struct {
	Limit, Remaining int64         // -1 if unknown
	Reset            time.Duration // -1 if unknown
	// ResetPrecision is how far Reset may be from the truth.
	ResetPrecision time.Duration
	Window         time.Duration
	Rounding       int64
	Refills        bool
}

// Known reports whether any of Limit, Remaining and Reset is known.
func (r Reading) Known() bool { return r.Limit >= 0 || r.Remaining >= 0 || r.Reset >= 0 }

// Limits holds a reading for each meter. Start from NoLimits: the zero value says that every limit is 0.
type Limits [NumMeters]Reading

// NoLimits returns limits of which nothing is known.
func NoLimits() Limits {
	unknown := Reading{Limit: -1, Remaining: -1, Reset: -1}
	return Limits{unknown, unknown, unknown, unknown}
}

// ParseLimits reads a response's limit headers. Of several spellings of one
// meter it keeps the tightest. It calls now only for a reset that is a moment,
// in a response with no date.
func ParseLimits(h Headers, spellings []Spelling, now func() time.Time) Limits {
	limits := NoLimits()
	clock := responseClock{headers: h}
	var index headerIndex
	index.build(h)
	for i := range spellings {
		s := &spellings[i]
		if s.Meter >= NumMeters {
			continue
		}
		limit, remaining, reset := index.get(s.Limit), index.get(s.Remaining), index.get(s.Reset)
		// Azure's way to say that it has no figures is -1, -1 and a reset of 0.
		if limit == "" && remaining == "" && reset == "" || limit == "-1" && remaining == "-1" && reset == "0" {
			continue
		}
		r := Reading{Limit: limitFigure(limit), Remaining: figure(remaining), Reset: -1, Window: s.Window, Rounding: s.Rounding, Refills: s.Refills}
		if wait, precision, ok := clock.until(reset, now); ok {
			r.Reset, r.ResetPrecision = wait, precision
		}
		if s.WindowHeader != "" {
			if seconds, ok := headerNumber(index.get(s.WindowHeader)); ok && seconds > 0 {
				r.Window = durationOf(seconds, time.Second)
			}
		}
		limits.add(s.Meter, r)
	}
	return limits
}

// add is Tighten, except that a reset under a name of its own completes a reading that has none.
func (l *Limits) add(m Meter, r Reading) {
	old := l[m]
	l.Tighten(m, r)
	for _, part := range [...]*Reading{&old, &r} {
		if l[m].Reset < 0 && part.Limit < 0 && part.Remaining < 0 {
			l[m].Reset, l[m].ResetPrecision = part.Reset, part.ResetPrecision
		}
	}
}

// figure reads a count from a header, or -1.
func figure(value string) int64 {
	if n, ok := headerNumber(value); ok {
		return int64(n)
	}
	return -1
}

// limitFigure is figure rounded up, since a limit of 0.5 is not one of 0.
func limitFigure(value string) int64 {
	if n, ok := headerNumber(value); ok {
		return int64(math.Ceil(n))
	}
	return -1
}

// Tighten keeps whichever of r and the meter's reading has less remaining.
// Of equals it keeps the later reset, and then the lower limit.
func (l *Limits) Tighten(m Meter, r Reading) {
	old := &l[m]
	var tighter bool
	// As unsigned numbers, unknown figures sort after all known ones.
	switch {
	case r.Remaining != old.Remaining:
		tighter = uint64(r.Remaining) < uint64(old.Remaining)
	case r.Reset != old.Reset && (r.Remaining >= 0 || r.Limit == old.Limit):
		tighter = r.Reset > old.Reset
	default:
		tighter = uint64(r.Limit) < uint64(old.Limit)
	}
	if tighter {
		*old = r
	}
}

// The parts of a meter's normalised headers.
const (
	partLimit = iota
	partRemaining
	partReset
	partWindow
	numParts
)

var normalNames = func() (names [NumMeters][numParts]string) {
	for m, meter := range meterNames {
		for p, part := range [numParts]string{"limit", "remaining", "reset", "window"} {
			names[m][p] = "x-ratelimit-" + part + "-" + meter
		}
	}
	return names
}()

// Spell makes the changes that give a response with headers h the normalised
// x-ratelimit-* headers for l. It sets only what differs, and removes a -1, or
// a figure that would mix another reading into this one.
func (l *Limits) Spell(h Headers, set func(name, value string), remove func(name string)) {
	var index headerIndex
	index.build(h)
	for m := range l {
		r, names := &l[m], &normalNames[m]
		sent := [numParts]string{index.get(names[0]), index.get(names[1]), index.get(names[2]), index.get(names[3])}
		// A meter that the spellings do not cover is left as it came, but for Azure's -1.
		if !r.Known() && sent[partLimit] != "-1" && sent[partRemaining] != "-1" {
			continue
		}
		figures := [numParts]int64{r.Limit, r.Remaining, int64(r.Reset), int64(r.Window)}
		if r.Window == 0 || r.Window == time.Minute {
			figures[partWindow] = -1
		}
		for p, n := range figures {
			switch {
			case n < 0 && sent[p] != "":
				remove(names[p])
			case n < 0:
			case p < partReset:
				spellCount(names[p], sent[p], n, set)
			default:
				spellDuration(names[p], sent[p], time.Duration(n), set)
			}
		}
	}
}

func spellCount(name, sent string, n int64, set func(name, value string)) {
	var buf [20]byte
	if text := strconv.AppendInt(buf[:0], n, 10); string(text) != sent {
		set(name, string(text))
	}
}

// spellDuration rounds up to a millisecond, since Go's "µs" is not ASCII.
func spellDuration(name, sent string, duration time.Duration, set func(name, value string)) {
	duration = (min(duration, maxDuration) + time.Millisecond - 1) / time.Millisecond * time.Millisecond
	if text := duration.String(); text != sent {
		set(name, duration.String()) // a second string, so that the first stays on the stack
	}
}
