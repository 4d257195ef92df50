package simulate

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const (
	maxFileBytes = 1 << 20
	maxWorkers   = 64
	maxUpstreams = 64
	maxLimit     = 1e12
	longestTime  = 24 * time.Hour
)

// Load reads a workload from a file, or from stdin if the name is "-".
func Load(name string, stdin io.Reader) (*Workload, error) {
	text, err := textfile.Read(name, stdin, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the workload: %w", err)
	}
	return Parse(textfile.DisplayName(name), text)
}

// Parse reads a workload in YAML or JSON. An error gives name, the line and the field.
func Parse(name string, text []byte) (*Workload, error) {
	doc, err := textfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	w := &Workload{}
	return w, doc.Read(w.read)
}

func (w *Workload) read(n document.Node) {
	installs := []host.Install{host.Flag, host.Pair, host.Single, host.PairInOneVM}
	var callers, upstreams document.Node
	n.Object(document.Fields{
		"title":         func(n document.Node) { w.Title = plainText(n) },
		"provider":      func(n document.Node) { w.Provider.read(n, nil) },
		"upstreams":     func(n document.Node) { upstreams = n },
		"proxy_retries": func(n document.Node) { w.ProxyRetries = int(n.Count(0, maxRetries)) },
		"callers":       func(n document.Node) { callers = n },
		"workers":       func(n document.Node) { w.Workers = int(n.Count(1, maxWorkers)) },
		"install":       func(n document.Node) { w.Install = installs[n.Choice("flag", "pair", "single", "pair-in-one-vm")] },
		"limits": func(n document.Node) {
			n.Fail("this belongs under provider, or else the file is a configuration, which --config takes")
		},
	})
	upstreams.List(w.readUpstream)
	w.readCallers(callers) // last, since their defaults depend on the provider
	if len(w.Callers) == 0 {
		n.Fail("a workload needs callers, such as: callers: [{burst: 100}]")
	}
}

// readUpstream starts from the workload's provider. A key that it gives replaces that one's whole.
func (w *Workload) readUpstream(n document.Node) {
	u := Upstream{Provider: w.Provider}
	u.read(n, document.Fields{
		"name":   func(n document.Node) { u.Name = strings.ToLower(plainText(n)) },
		"tier":   func(n document.Node) { u.Tier = int(n.Count(1, 1000)) },
		"weight": func(n document.Node) { u.Weight = n.Ratio(0.001, 1000) },
	})
	switch {
	case !document.IsWord(u.Name, "-_."):
		n.Fail("an upstream needs a name, as in a pool")
	case indexOf(w.Upstreams, u.Name) >= 0:
		n.Fail("two upstreams are called %q", u.Name)
	case len(w.Upstreams) == maxUpstreams:
		n.Fail("a workload can have at most %d upstreams", maxUpstreams)
	}
	w.Upstreams = append(w.Upstreams, u)
}

// read takes more keys than a provider's own, if given.
func (p *Provider) read(n document.Node, more document.Fields) {
	dialects := slices.Sorted(maps.Keys(apis))
	names := make([]string, len(dialects))
	for i, d := range dialects {
		names[i] = string(d)
	}
	// These readers wait for the dialect, which may come later in the file.
	var later []func()
	deferred := func(read func(document.Node)) func(document.Node) {
		return func(n document.Node) { later = append(later, func() { read(n) }) }
	}
	fields := document.Fields{
		"dialect":         func(n document.Node) { p.Dialect = dialects[n.Choice(names...)] },
		"limits":          deferred(func(n document.Node) { p.Limits = p.readLimits(n) }),
		"spent":           func(n document.Node) { p.Spent = n.Ratio(0, 1) },
		"cached":          func(n document.Node) { p.Cached = n.Ratio(0, 1) },
		"unseen":          func(n document.Node) { p.Unseen = n.Ratio(0, 0.99) },
		"latency":         func(n document.Node) { p.Latency = readTimes(n, time.Hour) },
		"network":         func(n document.Node) { p.Network = readTimes(n, time.Minute) },
		"ramp":            p.readRamp,
		"window":          func(n document.Node) { p.Window = provider.Window(n.Choice("refilling", "fixed", "sliding")) },
		"soft":            func(n document.Node) { p.Soft = n.Bool() },
		"charge_refusals": func(n document.Node) { p.ChargeRefusals = n.Bool() },
		"faults": func(n document.Node) {
			p.Faults = nil
			n.List(p.readFault)
		},
		"limit_headers":    func(n document.Node) { p.Headers = provider.Headers(n.Choice("usual", "none", "burst")) },
		"stale":            func(n document.Node) { p.Stale = n.Duration(0, time.Hour) },
		"hide_wait":        func(n document.Node) { p.HideWait = n.Bool() },
		"refusal_delay":    func(n document.Node) { p.RefusalDelay = n.Duration(0, time.Hour) },
		"refuse_in_stream": func(n document.Node) { p.RefuseInStream = n.Bool() },
		"events": deferred(func(n document.Node) {
			p.Events = nil
			n.List(p.readEvent)
		}),
		"shared_limits": func(n document.Node) {
			if n.Bool() {
				p.Accounts = map[string]string{"*": "organisation"}
			}
		},
		"hide_limits": deferred(func(n document.Node) {
			p.HideLimits = n.Bool()
			if p.HideLimits && p.Dialect != provider.Azure {
				n.Fail("only the azure dialect hides its limits")
			}
		}),
	}
	maps.Copy(fields, more)
	n.Object(fields)
	for _, read := range later {
		read()
	}
	if p.Headers == provider.BurstHeaders && p.Limits.Burst == 0 {
		n.Fail("limit_headers: burst needs limits.burst")
	}
}

func (p *Provider) readFault(n document.Node) {
	classes := []provider.Class{provider.Throttle, provider.Overload, provider.Quota}
	f := provider.Fault{Class: provider.Throttle, Share: 1}
	n.Object(document.Fields{
		"class":       func(n document.Node) { f.Class = classes[n.Choice("throttle", "overload", "quota")] },
		"share":       func(n document.Node) { f.Share = n.Ratio(0, 1) },
		"wait":        func(n document.Node) { f.Wait = n.Duration(0, longestTime) },
		"when":        func(n document.Node) { f.When = plainText(n) },
		"shows_spent": func(n document.Node) { f.Spent = n.Bool() },
	})
	if f.Class != provider.Throttle && (f.Wait > 0 || f.Spent) {
		n.Fail("wait and shows_spent apply only to a throttle")
	}
	p.Faults = append(p.Faults, f)
}

func (p *Provider) readLimits(n document.Node) (l provider.Limits) {
	amount := func(to *int64, applies bool, otherwise string) func(document.Node) {
		return func(n document.Node) {
			*to = n.Count(1, maxLimit)
			if !applies {
				n.Fail("the %s dialect has no such limit: use %s", cmp.Or(p.Dialect, provider.OpenAI), otherwise)
			}
		}
	}
	anthropic := p.Dialect == provider.Anthropic
	n.Object(document.Fields{
		"rpm":         amount(&l.RPM, true, ""),
		"rpd":         amount(&l.RPD, true, ""),
		"concurrency": amount(&l.Concurrency, true, ""),
		"tpm":         amount(&l.TPM, !anthropic, "itpm and otpm"),
		"itpm":        amount(&l.ITPM, anthropic, "tpm"),
		"otpm":        amount(&l.OTPM, anthropic, "tpm"),
		"burst":       func(n document.Node) { l.Burst = n.Duration(time.Millisecond, time.Minute) },
	})
	if l.Burst > 0 && l.RPM == 0 {
		n.Fail("burst needs rpm")
	}
	return l
}

func (p *Provider) readRamp(n document.Node) {
	n.Object(document.Fields{
		"rpm":      func(n document.Node) { p.Ramp.RPM = n.Count(1, maxLimit) },
		"doubling": func(n document.Node) { p.Ramp.Doubling = n.Duration(time.Second, longestTime) },
	})
	if p.Ramp.RPM == 0 || p.Ramp.Doubling == 0 {
		n.Fail("needs both rpm and doubling")
	}
}

func (p *Provider) readEvent(n document.Node) {
	var e Event
	changes := 0
	lasting := func(to *time.Duration) func(document.Node) {
		return func(n document.Node) { *to, changes = n.Duration(time.Millisecond, longestTime), changes+1 }
	}
	n.Object(document.Fields{
		"at":          func(n document.Node) { e.At = n.Duration(0, longestTime) },
		"limits":      func(n document.Node) { e.Limits, changes = new(p.readLimits(n)), changes+1 },
		"overload":    lasting(&e.Overload),
		"unreachable": lasting(&e.Unreachable),
		"silent":      lasting(&e.Silent),
		"quota": func(n document.Node) {
			e.SpendQuota = n.Choice("spent", "topped-up") == 0
			e.TopUp, changes = !e.SpendQuota, changes+1
		},
	})
	if changes != 1 {
		n.Fail("an event needs exactly one of limits, quota, overload, unreachable and silent")
	}
	p.Events = append(p.Events, e)
}

func readTimes(n document.Node, most time.Duration) Range[time.Duration] {
	return readRange(n, func(n document.Node) time.Duration { return n.Duration(time.Millisecond, most) })
}

// readRange reads one value, or a list of the least and the most.
func readRange[T ~int64](n document.Node, read func(document.Node) T) Range[T] {
	var ends []T
	n.List(func(item document.Node) { ends = append(ends, read(item)) })
	if len(ends) == 0 || len(ends) > 2 || !slices.IsSorted(ends) {
		n.Fail("expected one value, or a range as [least, most]")
		return Range[T]{}
	}
	return Range[T]{ends[0], ends[len(ends)-1]}
}
