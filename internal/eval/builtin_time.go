package eval

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

var timeBuiltins = []builtin{
	{"time.now_ns", "", readsClock, now},
	{"time.parse_ns", "ss", 0, func(m *machine, a []Value) Value { return m.parseTime(a[0].text(), a[1].text()) }},
	{"time.parse_rfc3339_ns", "s", 0, func(m *machine, a []Value) Value { return m.parseTime(time.RFC3339, a[0].text()) }},
	{"time.parse_duration_ns", "s", 0, parseDuration},
	{"time.format", "x", 0, func(m *machine, a []Value) Value {
		return m.withTime(a[0], func(t time.Time) Value {
			layout, _ := a[0].at(Int(2)).Text()
			return String(t.Format(namedLayout(cmp.Or(layout, time.RFC3339Nano))))
		})
	}},
	{"time.date", "x", 0, func(m *machine, a []Value) Value {
		return m.withTime(a[0], func(t time.Time) Value { return arrayOf(timeFields(t)[:3], intValue) })
	}},
	{"time.clock", "x", 0, func(m *machine, a []Value) Value {
		return m.withTime(a[0], func(t time.Time) Value { return arrayOf(timeFields(t)[3:], intValue) })
	}},
	{"time.weekday", "x", 0, func(m *machine, a []Value) Value {
		return m.withTime(a[0], func(t time.Time) Value { return String(t.Weekday().String()) })
	}},
	{"time.add_date", "xnnn", 0, addDate},
	{"time.diff", "xx", 0, func(m *machine, a []Value) Value {
		return m.withTime(a[0], func(from time.Time) Value {
			return m.withTime(a[1], func(to time.Time) Value { return timeDifference(from, to.In(from.Location())) })
		})
	}},
}

func now(m *machine, _ []Value) Value {
	if !m.now.Defined() {
		clock := m.options.Now
		if clock == nil {
			clock = time.Now
		}
		m.now = Int(clock().UnixNano())
	}
	return m.now
}

var namedLayouts = [...][2]string{
	{"ANSIC", time.ANSIC}, {"UnixDate", time.UnixDate}, {"RubyDate", time.RubyDate},
	{"RFC822", time.RFC822}, {"RFC822Z", time.RFC822Z}, {"RFC850", time.RFC850},
	{"RFC1123", time.RFC1123}, {"RFC1123Z", time.RFC1123Z},
	{"RFC3339", time.RFC3339}, {"RFC3339Nano", time.RFC3339Nano},
}

func namedLayout(layout string) string {
	for _, named := range &namedLayouts {
		if named[0] == layout {
			return named[1]
		}
	}
	return layout
}

func (m *machine) parseTime(layout, text string) Value {
	t, err := time.ParseInLocation(namedLayout(layout), text, time.UTC)
	if err != nil {
		return m.fail("the time does not fit the layout")
	}
	return m.nanoseconds(t)
}

func (m *machine) nanoseconds(t time.Time) Value {
	if t.Before(time.Unix(0, math.MinInt64)) || t.After(time.Unix(0, math.MaxInt64)) {
		return m.fail("time outside of valid range")
	}
	return Int(t.UnixNano())
}

// parseDuration takes Go's durations, and also days, weeks and years of 365 days.
func parseDuration(m *machine, a []Value) Value {
	var plain strings.Builder
	rest := a[0].text()
	for i := strings.IndexAny(rest, "dwy"); i >= 0; i = strings.IndexAny(rest, "dwy") {
		before := strings.TrimRight(rest[:i], ".0123456789")
		amount, err := strconv.ParseFloat(rest[len(before):i], 64)
		if err != nil {
			return m.fail("not a valid duration")
		}
		hours := [...]float64{24, 7 * 24, 365 * 24}[strings.IndexByte("dwy", rest[i])]
		plain.WriteString(before + strconv.FormatFloat(amount*hours, 'f', -1, 64) + "h")
		rest = rest[i+1:]
	}
	d, err := time.ParseDuration(plain.String() + rest)
	if err != nil {
		return m.fail("not a valid duration")
	}
	return Int(int64(d))
}

// withTime calls use with the time that v gives as ns, or as [ns, zone, layout].
func (m *machine) withTime(v Value, use func(time.Time) Value) Value {
	parts := []Value{v}
	if v.kind == KindArray {
		parts = v.Items()
	}
	if len(parts) == 0 || parts[0].kind != KindNumber || !allOfKind(parts[1:min(3, len(parts))], KindString) {
		return m.wrongType(0)
	}
	ns, accuracy := parts[0].n, big.Exact
	if !parts[0].small() {
		ns, accuracy = m.bigFloat(parts[0]).Int64()
	}
	if accuracy != big.Exact {
		return m.fail("timestamp too big")
	}
	name, _ := v.at(Int(1)).Text()
	zone := m.zone(name)
	if zone == nil {
		return m.fail("unknown time zone")
	}
	return use(time.Unix(0, ns).In(zone))
}

func addDate(m *machine, a []Value) Value {
	return m.withTime(a[0], func(t time.Time) Value {
		by, ok := m.integers(a, 1)
		if !ok {
			return Value{}
		}
		return m.nanoseconds(t.AddDate(by[0], by[1], by[2]))
	})
}

func timeFields(t time.Time) []int {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return []int{year, int(month), day, hour, minute, second}
}

// timeDifference subtracts field by field, borrowing days from the earlier month.
func timeDifference(from, to time.Time) Value {
	if from.After(to) {
		from, to = to, from
	}
	daysInMonth := time.Date(from.Year(), from.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
	bases := [...]int{0, 12, daysInMonth, 24, 60, 60}
	earlier, difference := timeFields(from), timeFields(to)
	for i := len(bases) - 1; i >= 0; i-- {
		difference[i] -= earlier[i]
		if difference[i] < 0 && i > 0 {
			difference[i] += bases[i]
			difference[i-1]--
		}
	}
	return arrayOf(difference, intValue)
}
