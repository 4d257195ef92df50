package policy

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
)

// override is one caller's own figures for a limit.
type override struct {
	// lasting is nil if all of them expire.
	lasting   []Meter
	temporary []Figures
}

// Figures are a limit's meters for one caller, in their usual order.
type Figures struct {
	Meters []Meter
	// Until is when they expire, in seconds since 1970, or 0.
	Until int64
	// Lasting are the meters that they change, if they expire.
	Lasting []Meter
	// AfterExpiry means that they have taken the place of figures that expired.
	AfterExpiry bool
}

// FiguresFor returns the figures of the caller's override: its key's if there is one, else its tenant's. With neither they are the limit's own.
func (l *Limit) FiguresFor(c *Call) Figures {
	var tenant, key string
	if len(l.byTenant) > 0 {
		tenant = c.FoldedTenant()
	}
	if len(l.byKey) > 0 {
		key = c.Key()
	}
	return l.FiguresOf(tenant, key, c)
}

// Clock gives the wall time.
type Clock interface{ Now() time.Time }

// Now implements Clock.
func (c *Call) Now() time.Time { return c.engine.env.Now() }

// FiguresOf is FiguresFor for a tenant in lower case and a key's digest.
func (l *Limit) FiguresOf(tenant, key string, clock Clock) Figures {
	afterExpiry := false
	for _, o := range [...]*override{l.byKey[key], l.byTenant[tenant]} {
		if o == nil {
			continue
		}
		for _, figures := range o.temporary {
			if clock.Now().Unix() < figures.Until {
				figures.AfterExpiry = afterExpiry
				return figures
			}
			afterExpiry = true
		}
		if o.lasting != nil {
			return Figures{Meters: o.lasting, AfterExpiry: afterExpiry}
		}
	}
	return Figures{Meters: l.Meters, AfterExpiry: afterExpiry}
}

func (l *Limit) readOverrides(n node, c *Config) {
	l.byTenant, l.byKey = map[string]*override{}, map[string]*override{}
	reader := newOverrideReader(l)
	n.Entries(callerName, func(name string, value node) {
		o := reader.read(value)
		l.overridesSum += o.checksum(name)
		if !c.keepsOverrides {
			value.Keep(nil)
		}
		switch {
		case document.IsDigest(name) && !l.isPer(Selector{Kind: SelectKey}, c.Tenant):
			value.Fail("this key shares its bucket with other keys, so it cannot have its own figures: add key to per")
		case !slices.ContainsFunc(l.Per, Selector.namesCaller):
			value.Fail("tenants share this limit's buckets, so none can have its own figures: add tenant to per, or use shares")
		case document.IsDigest(name):
			l.byKey[name] = o
		default:
			l.byTenant[l.noteTenant(name, value)] = o
		}
	})
	if !c.keepsOverrides {
		n.Keep(nil)
	}
}

func (o *override) checksum(name string) uint64 {
	text := append(make([]byte, 0, 128), name...)
	add := func(meters []Meter) {
		for _, m := range meters {
			text = binary.AppendVarint(binary.AppendVarint(text, m.Amount), m.Burst)
		}
	}
	add(o.lasting)
	for _, figures := range o.temporary {
		text = binary.AppendVarint(text, figures.Until)
		add(figures.Meters)
	}
	h := fnv.New64a()
	_, _ = h.Write(text)
	return h.Sum64()
}

// overrideReader reads one limit's overrides, of which there can be 100,000.
type overrideReader struct {
	limit *Limit
	known fields
	// changes and until are of the mapping that is being read.
	changes meterReader
	until   int64
}

func newOverrideReader(l *Limit) *overrideReader {
	r := &overrideReader{limit: l}
	r.known = r.changes.fields()
	r.known["until"] = func(n node) { r.until = readTime(n) }
	return r
}

// read takes a mapping, or a list of them. Those that expire change the figures of the one that does not.
func (r *overrideReader) read(n node) *override {
	type expiring struct {
		at      node
		changes meterReader
		until   int64
	}
	o, later := &override{}, []expiring{}
	readOne := func(item node) {
		r.changes, r.until = meterReader{}, 0
		item.Object(r.known)
		switch {
		case r.until != 0:
			later = append(later, expiring{item, r.changes, r.until})
		case o.lasting != nil:
			item.Fail("only one of a caller's overrides can last for good: give the others `until`")
		default:
			o.lasting = r.changes.applyTo(r.limit.Meters, item)
		}
	}
	if n.Value.IsObject() {
		readOne(n)
	} else {
		n.List(readOne)
	}
	base := r.limit.Meters
	if o.lasting != nil {
		base = o.lasting
	}
	for _, e := range later {
		o.temporary = append(o.temporary, Figures{Meters: e.changes.applyTo(base, e.at), Until: e.until, Lasting: base})
	}
	if o.lasting == nil && len(later) == 0 {
		n.Fail(overridesNothing)
	}
	return o
}

const overridesNothing = "overrides nothing: give a meter its figure"

// applyTo returns meters with the changes made.
func (r *meterReader) applyTo(meters []Meter, n node) []Meter {
	if len(r.meters) == 0 && !r.burst.Given() {
		n.Fail(overridesNothing)
	}
	meters = slices.Clone(meters)
	for _, change := range r.meters {
		i := findMeter(meters, change.Name)
		if i < 0 {
			n.Fail("the limit has no %s to override: add one, or write another limit with a match", change.Name)
			break
		}
		meters[i].Amount = change.Amount
		if change.Burst != 0 {
			meters[i].Burst = change.Burst
		}
	}
	return r.finish(meters)
}

// readTime returns seconds since 1970. A time with no zone would mean another moment on each machine.
func readTime(n node) (seconds int64) {
	n.Text(func(text string) (string, error) {
		date, clock, _ := strings.Cut(strings.Replace(strings.ToUpper(text), " ", "T", 1), "T")
		text = date + "T" + strings.NewReplacer(" ", "", "UTC", "Z").Replace(clock)
		for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z0700"} {
			if t, err := time.Parse(layout, text); err == nil && t.Unix() > 0 {
				seconds = t.Unix()
				return t.UTC().Format(time.RFC3339), nil
			}
		}
		return "", errors.New("is not a date with a time and a zone, such as 2027-01-31T18:00Z or 2027-01-31T19:00+01:00")
	})
	return seconds
}
