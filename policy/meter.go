package policy

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
)

const (
	maxAmount = 1e12
	maxMeters = 16
)

// Meter is one bucket's figures.
type Meter struct {
	// Name is a short form such as "rpm" where there is one, else such as "images/1h".
	Name   string
	Unit   Unit
	Amount int64
	// Burst is the bucket's size, or 0 if it is not given.
	Burst int64
	// Window is 0 for concurrency.
	Window time.Duration
}

// Unit is what a meter counts. The first four have the values of wire.Meter.
type Unit uint8

// The units.
const (
	UnitRequests Unit = iota
	UnitTokens
	UnitInputTokens
	UnitOutputTokens
	UnitImages
	UnitAudioSeconds
	UnitPages
	UnitMoney // in Micros
	UnitConcurrency
	NumUnits
)

var unitNames = [NumUnits]string{
	"requests", "tokens", "input-tokens", "output-tokens", "images", "audio-seconds", "pages", "money", "concurrency",
}

func (u Unit) String() string { return unitNames[u] }

var shortMeters = []Meter{
	{Name: "rps", Unit: UnitRequests, Window: time.Second},
	{Name: "rpm", Unit: UnitRequests, Window: time.Minute},
	{Name: "rpd", Unit: UnitRequests, Window: day},
	{Name: "tps", Unit: UnitTokens, Window: time.Second},
	{Name: "tpm", Unit: UnitTokens, Window: time.Minute},
	{Name: "tpd", Unit: UnitTokens, Window: day},
	{Name: "itpm", Unit: UnitInputTokens, Window: time.Minute},
	{Name: "otpm", Unit: UnitOutputTokens, Window: time.Minute},
	{Name: "concurrency", Unit: UnitConcurrency},
}

// MeterName gives both spellings of a meter one name, and so one bucket.
func MeterName(unit Unit, window time.Duration) string {
	switch {
	case unit == UnitMoney && window == month:
		return "budget/month"
	case unit == UnitMoney:
		return "budget/day"
	}
	for _, m := range shortMeters {
		if m.Unit == unit && m.Window == window {
			return m.Name
		}
	}
	return unit.String() + "/" + document.Duration(window).String()
}

func findMeter(meters []Meter, name string) int {
	return slices.IndexFunc(meters, func(m Meter) bool { return m.Name == name })
}

// insertMeter keeps meters by unit and then window, as a protobuf Struct does not keep the keys' order.
// (Each type that is sorted adds 20 KB to the module.)
func insertMeter(meters []Meter, m Meter) []Meter {
	meters = append(meters, m)
	for i := len(meters) - 1; i > 0 && m.before(meters[i-1]); i-- {
		meters[i], meters[i-1] = meters[i-1], m
	}
	return meters
}

func (m Meter) before(other Meter) bool {
	return m.Unit < other.Unit || m.Unit == other.Unit && m.Window < other.Window
}

// meterReader gathers the meters of a limit or of an override.
type meterReader struct {
	meters []Meter
	burst  node
}

// fields returns the keys that give meters. One reader serves many overrides in turn.
func (r *meterReader) fields() fields {
	known := fields{
		"meters": func(n node) { n.List(r.readGeneral) },
		"burst":  func(n node) { r.burst = n },
		"budget": r.readBudget,
	}
	for _, m := range shortMeters {
		known[m.Name] = func(n node) {
			m.Amount = n.Count(0, maxAmount)
			r.add(n, m)
		}
	}
	return known
}

func (r *meterReader) add(n node, m Meter) {
	if findMeter(r.meters, m.Name) >= 0 {
		n.Fail("the meter %s is given twice", m.Name)
	}
	r.meters = insertMeter(r.meters, m)
	if len(r.meters) > maxMeters {
		n.Fail("a limit can have at most %d meters", maxMeters)
	}
}

func (r *meterReader) readGeneral(n node) {
	m := Meter{Unit: NumUnits}
	var amount node
	n.Object(fields{
		"unit":   func(n node) { m.Unit = Unit(n.Choice(unitNames[:]...)) },
		"limit":  func(n node) { amount = n },
		"window": func(n node) { m.Window = n.Duration(time.Second, month) },
		"burst":  func(n node) { m.Burst = n.Count(1, maxAmount) },
	})
	if amount.Given() && m.Unit != UnitMoney {
		m.Amount = amount.Count(0, maxAmount)
	}
	switch {
	case m.Unit == NumUnits || !amount.Given():
		n.Fail("needs a unit and a limit, as in {unit: images, limit: 100, window: 1h}")
	case m.Unit == UnitMoney && (m.Window != day && m.Window != month || m.Burst != 0):
		n.Fail("a budget needs a window of a day or a month, and takes no burst")
	case m.Unit == UnitMoney:
		r.addBudget(n, amount.Money(), m.Window)
	case m.Unit == UnitConcurrency && (m.Window != 0 || m.Burst != 0):
		n.Fail("concurrency takes no window and no burst")
	case m.Unit != UnitConcurrency && m.Window == 0:
		n.Fail("needs a window, such as 1h")
	case m.Window%time.Second != 0:
		n.Fail("a window must be a whole number of seconds")
	default:
		m.Name = MeterName(m.Unit, m.Window)
		r.add(n, m)
	}
}

// finish applies the bursts to the meters, which the caller has completed.
func (r *meterReader) finish(meters []Meter) []Meter {
	if r.burst.Given() {
		r.readBursts(meters)
	}
	for i := range meters {
		if meters[i].Amount == 0 {
			meters[i].Burst = 0 // zero refuses everything
		}
	}
	return meters
}

func (r *meterReader) readBursts(meters []Meter) {
	if !r.burst.Value.IsObject() {
		r.burst.Expected("a size for each meter, such as {rpm: 10}")
	}
	known := fields{}
	for i := range meters {
		if m := &meters[i]; m.Unit < UnitMoney {
			known[m.Name] = func(n node) { m.Burst = n.Count(1, maxAmount) }
		}
	}
	if len(known) == 0 && len(meters) > 0 {
		r.burst.Fail("%s takes no burst", meters[0].Name)
	}
	r.burst.Object(known)
}
