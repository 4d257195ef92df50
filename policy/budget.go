package policy

import (
	"math"
	"time"
)

const (
	// Micros is the parts into which a unit of money is divided. A budget's Amount is in them.
	Micros = 1_000_000
	// CalendarMonth is the Window of a budget that runs from the first of each month, UTC.
	CalendarMonth = month
)

// PeriodEnd returns the end of the UTC day or month that a budget is in at t.
func PeriodEnd(window time.Duration, t time.Time) time.Time {
	year, m, d := t.UTC().Date()
	if window == CalendarMonth {
		return time.Date(year, m+1, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(year, m, d+1, 0, 0, 0, 0, time.UTC)
}

// readBudget reads the short form, such as {day: 50, month: 1000}.
func (r *meterReader) readBudget(n node) {
	before := len(r.meters)
	n.Object(fields{
		"day":   func(n node) { r.addBudget(n, n.Money(), day) },
		"month": func(n node) { r.addBudget(n, n.Money(), month) },
	})
	if len(r.meters) == before {
		n.Fail("needs day or month, as in {day: 50, month: 1000}")
	}
}

func (r *meterReader) addBudget(n node, money float64, window time.Duration) {
	r.add(n, Meter{Name: MeterName(UnitMoney, window), Unit: UnitMoney, Amount: int64(math.Ceil(math.Round(money*Micros*10) / 10)), Window: window})
}
