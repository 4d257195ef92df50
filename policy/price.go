package policy

import (
	"cmp"
	"math"
	"strings"
	"time"
)

const (
	// Micros is the parts into which a unit of money is divided. A budget's Amount is in them.
	Micros = 1_000_000
	// CalendarMonth is the Window of a budget that runs from the first of each month, UTC.
	CalendarMonth = month
)

// Price is what a model costs, in the currency of the budgets.
type Price struct {
	// Model is the pattern under which the price is listed.
	Model string
	// These are for a million tokens, and so also the micros for one.
	Input, CacheRead, CacheWrite, Output, Reasoning float64
	// These are for one each.
	Request, Image, AudioSecond, Page float64
	// CoversText means that tokens, or whole requests, have a price.
	CoversText bool
}

// Prices is the operator's price list.
type Prices struct {
	exact map[string]*Price
	globs []pricedGlob
	// dearest has the highest figure of each kind.
	dearest Price
	// namesLongModels means that a pattern has Google's prefix for a model.
	namesLongModels bool
}

type pricedGlob struct {
	parts []string
	price *Price
}

func (p *Prices) empty() bool { return len(p.exact)+len(p.globs) == 0 }

// For returns a call's price, or nil: its model's own, else that of the longest
// pattern that matches. A doubtful model pays the most that any could.
func (p *Prices) For(c *Call) *Price {
	if c.Doubtful && !p.empty() {
		return &p.dearest
	}
	long := c.longModel(p.namesLongModels)
	best := p.exact[c.Model]
	if best == nil && long != "" {
		best = p.exact[long]
	}
	if best != nil {
		return best
	}
	for _, g := range p.globs {
		if (best == nil || g.price.closerThan(best)) && (matchGlob(g.parts, c.Model) || long != "" && matchGlob(g.parts, long)) {
			best = g.price
		}
	}
	if best == nil && c.mayRunAnyModel() && !p.empty() {
		return &p.dearest
	}
	return best
}

// closerThan gives Google's prefix no weight but in a tie. It breaks other ties by the alphabet,
// as a protobuf Struct does not keep the keys' order.
func (p *Price) closerThan(other *Price) bool {
	length, otherLength := len(strings.TrimPrefix(p.Model, modelsFolder)), len(strings.TrimPrefix(other.Model, modelsFolder))
	return cmp.Or(otherLength-length, len(other.Model)-len(p.Model), strings.Compare(p.Model, other.Model)) < 0
}

func (p *Prices) read(n node) {
	p.exact, p.dearest = map[string]*Price{}, Price{Model: "*"}
	n.Entries(modelPattern, func(model string, value node) {
		price := readPrice(model, value)
		p.namesLongModels = p.namesLongModels || strings.HasPrefix(model, modelsFolder)
		if parts := strings.Split(model, "*"); len(parts) > 1 {
			p.globs = append(p.globs, pricedGlob{parts, price})
		} else {
			p.exact[model] = price
		}
		highest := p.dearest.figures()
		for i, figure := range price.figures() {
			*highest[i] = max(*highest[i], *figure)
		}
		p.dearest.CoversText = p.dearest.CoversText || price.CoversText
	})
}

var priceKinds = [...]string{"input", "cache_read", "cache_write", "output", "reasoning", "request", "image", "audio_second", "page"}

// figures is in the order of priceKinds.
func (p *Price) figures() [len(priceKinds)]*float64 {
	return [...]*float64{&p.Input, &p.CacheRead, &p.CacheWrite, &p.Output, &p.Reasoning, &p.Request, &p.Image, &p.AudioSecond, &p.Page}
}

func readPrice(model string, n node) *Price {
	p := &Price{Model: model}
	known, given := fields{}, map[string]bool{}
	for i, figure := range p.figures() {
		known[priceKinds[i]] = func(n node) { *figure, given[priceKinds[i]] = n.Money(), true }
	}
	n.Object(known)
	tokens := given["input"] || given["output"] || given["cache_read"] || given["cache_write"] || given["reasoning"]
	if len(given) == 0 || tokens && (!given["input"] || !given["output"]) {
		n.Fail("needs both input and output, for a million tokens each: write 0 for what is free")
	}
	if !given["cache_read"] {
		p.CacheRead = p.Input
	}
	if !given["cache_write"] {
		p.CacheWrite = p.Input
	}
	if !given["reasoning"] {
		p.Reasoning = p.Output
	}
	p.CoversText = tokens || given["request"]
	return p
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
	m := Meter{Name: "budget/day", Unit: UnitMoney, Amount: int64(math.Ceil(math.Round(money*Micros*10) / 10)), Window: window}
	if window == month {
		m.Name = "budget/month"
	}
	r.add(n, m)
}
