package simulate

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	maxFileBytes = 1 << 20
	maxWorkers   = 64
	maxLimit     = 1e12
	longestTime  = 24 * time.Hour
)

// Load reads a workload from a file, or from stdin if the name is "-".
func Load(name string, stdin io.Reader) (*Workload, error) {
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("reading the workload: %w", err)
		}
		defer func() { _ = file.Close() }()
		stdin = file
	}
	text, err := io.ReadAll(io.LimitReader(stdin, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading the workload: %w", err)
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s: a workload can be at most %d MiB", name, maxFileBytes>>20)
	}
	return Parse(name, text)
}

// Parse reads a workload in YAML or JSON. An error gives name, the line and the field.
func Parse(name string, text []byte) (*Workload, error) {
	w := &Workload{}
	misplaced := func(n policy.Node) {
		n.Fail("this belongs under provider, or else the file is a configuration, which --config takes")
	}
	installs := []host.Install{host.Flag, host.Pair, host.Single, host.PairInOneVM}
	err := setup.Read(name, text, func(n policy.Node) {
		var callers *policy.Node
		n.Object(policy.Fields{
			"title":    func(n policy.Node) { w.Title = plainText(n) },
			"provider": w.Provider.read,
			"callers":  func(n policy.Node) { callers = &n },
			"workers":  func(n policy.Node) { w.Workers = int(n.Count(1, maxWorkers)) },
			"install":  func(n policy.Node) { w.Install = installs[n.Choice("flag", "pair", "single", "pair-in-one-vm")] },
			"limits":   misplaced,
		})
		// The callers are read last, since their defaults depend on the provider.
		if callers != nil {
			w.readCallers(*callers)
		}
		if len(w.Callers) == 0 {
			n.Fail("a workload needs callers, such as: callers: [{burst: 100}]")
		}
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (p *Provider) read(n policy.Node) {
	dialects := slices.Sorted(maps.Keys(apis))
	names := make([]string, len(dialects))
	for i, d := range dialects {
		names[i] = string(d)
	}
	// These readers wait for the dialect, which may come later in the file.
	var later []func()
	deferred := func(read func(policy.Node)) func(policy.Node) {
		return func(n policy.Node) { later = append(later, func() { read(n) }) }
	}
	n.Object(policy.Fields{
		"dialect":          func(n policy.Node) { p.Dialect = dialects[n.Choice(names...)] },
		"limits":           deferred(func(n policy.Node) { p.Limits = p.readLimits(n) }),
		"spent":            func(n policy.Node) { p.Spent = n.Ratio(0, 1) },
		"cached":           func(n policy.Node) { p.Cached = n.Ratio(0, 1) },
		"unseen":           func(n policy.Node) { p.Unseen = n.Ratio(0, 0.99) },
		"latency":          func(n policy.Node) { p.Latency = readTimes(n, time.Hour) },
		"network":          func(n policy.Node) { p.Network = readTimes(n, time.Minute) },
		"ramp":             p.readRamp,
		"window":           func(n policy.Node) { p.Window = provider.Window(n.Choice("refilling", "fixed", "sliding")) },
		"soft":             func(n policy.Node) { p.Soft = n.Bool() },
		"charge_refusals":  func(n policy.Node) { p.ChargeRefusals = n.Bool() },
		"faults":           func(n policy.Node) { n.List(p.readFault) },
		"limit_headers":    func(n policy.Node) { p.Headers = provider.Headers(n.Choice("usual", "none", "burst")) },
		"stale":            func(n policy.Node) { p.Stale = n.Duration(0, time.Hour) },
		"hide_wait":        func(n policy.Node) { p.HideWait = n.Bool() },
		"refusal_delay":    func(n policy.Node) { p.RefusalDelay = n.Duration(0, time.Hour) },
		"refuse_in_stream": func(n policy.Node) { p.RefuseInStream = n.Bool() },
		"events":           deferred(func(n policy.Node) { n.List(p.readEvent) }),
		"shared_limits": func(n policy.Node) {
			if n.Bool() {
				p.Accounts = map[string]string{"*": "organisation"}
			}
		},
		"hide_limits": deferred(func(n policy.Node) {
			p.HideLimits = n.Bool()
			if p.HideLimits && p.Dialect != provider.Azure {
				n.Fail("only the azure dialect hides its limits")
			}
		}),
	})
	for _, read := range later {
		read()
	}
	if p.Headers == provider.BurstHeaders && p.Limits.Burst == 0 {
		n.Fail("limit_headers: burst needs limits.burst")
	}
}

func (p *Provider) readFault(n policy.Node) {
	classes := []provider.Class{provider.Throttle, provider.Overload, provider.Quota}
	f := provider.Fault{Class: provider.Throttle, Share: 1}
	n.Object(policy.Fields{
		"class":       func(n policy.Node) { f.Class = classes[n.Choice("throttle", "overload", "quota")] },
		"share":       func(n policy.Node) { f.Share = n.Ratio(0, 1) },
		"wait":        func(n policy.Node) { f.Wait = n.Duration(0, longestTime) },
		"when":        func(n policy.Node) { f.When = plainText(n) },
		"shows_spent": func(n policy.Node) { f.Spent = n.Bool() },
	})
	if f.Class != provider.Throttle && (f.Wait > 0 || f.Spent) {
		n.Fail("wait and shows_spent apply only to a throttle")
	}
	p.Faults = append(p.Faults, f)
}

func (p *Provider) readLimits(n policy.Node) (l provider.Limits) {
	amount := func(to *int64, applies bool, otherwise string) func(policy.Node) {
		return func(n policy.Node) {
			*to = n.Count(1, maxLimit)
			if !applies {
				n.Fail("the %s dialect has no such limit: use %s", cmp.Or(p.Dialect, provider.OpenAI), otherwise)
			}
		}
	}
	anthropic := p.Dialect == provider.Anthropic
	n.Object(policy.Fields{
		"rpm":         amount(&l.RPM, true, ""),
		"rpd":         amount(&l.RPD, true, ""),
		"concurrency": amount(&l.Concurrency, true, ""),
		"tpm":         amount(&l.TPM, !anthropic, "itpm and otpm"),
		"itpm":        amount(&l.ITPM, anthropic, "tpm"),
		"otpm":        amount(&l.OTPM, anthropic, "tpm"),
		"burst":       func(n policy.Node) { l.Burst = n.Duration(time.Millisecond, time.Minute) },
	})
	if l.Burst > 0 && l.RPM == 0 {
		n.Fail("burst needs rpm")
	}
	return l
}

func (p *Provider) readRamp(n policy.Node) {
	n.Object(policy.Fields{
		"rpm":      func(n policy.Node) { p.Ramp.RPM = n.Count(1, maxLimit) },
		"doubling": func(n policy.Node) { p.Ramp.Doubling = n.Duration(time.Second, longestTime) },
	})
	if p.Ramp.RPM == 0 || p.Ramp.Doubling == 0 {
		n.Fail("needs both rpm and doubling")
	}
}

func (p *Provider) readEvent(n policy.Node) {
	var e Event
	changes := 0
	n.Object(policy.Fields{
		"at":       func(n policy.Node) { e.At = n.Duration(0, longestTime) },
		"limits":   func(n policy.Node) { e.Limits, changes = new(p.readLimits(n)), changes+1 },
		"overload": func(n policy.Node) { e.Overload, changes = n.Duration(time.Millisecond, longestTime), changes+1 },
		"quota": func(n policy.Node) {
			e.SpendQuota = n.Choice("spent", "topped-up") == 0
			e.TopUp, changes = !e.SpendQuota, changes+1
		},
	})
	if changes != 1 {
		n.Fail("an event needs exactly one of limits, quota and overload")
	}
	p.Events = append(p.Events, e)
}

func readTimes(n policy.Node, most time.Duration) Range[time.Duration] {
	return readRange(n, func(n policy.Node) time.Duration { return n.Duration(time.Millisecond, most) })
}

// readRange reads one value, or a list of the least and the most.
func readRange[T ~int64](n policy.Node, read func(policy.Node) T) Range[T] {
	var ends []T
	n.List(func(item policy.Node) { ends = append(ends, read(item)) })
	if len(ends) == 0 || len(ends) > 2 || !slices.IsSorted(ends) {
		n.Fail("expected one value, or a range as [least, most]")
		return Range[T]{}
	}
	return Range[T]{ends[0], ends[len(ends)-1]}
}
