// Command bench measures what a call costs in real Envoy with no filter, an empty Go
// filter, llmlimit, and the best peers. Run it with `make bench` on a quiet machine.
//
// CPU is summed over Envoy and its helpers, with 16 connections. Latency is the median
// on one connection. Rounds are interleaved, so that drift affects all setups alike.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

const connections = 16

var warmUp = calls[0]

type options struct {
	setups          []setup
	calls           []call
	rounds, seconds int
}

func main() {
	log.SetFlags(0)
	var o options
	choice("setups", setups, &o.setups, func(s setup) (string, string, bool) { return s.name, s.about, s.compared })
	choice("calls", calls, &o.calls, func(c call) (string, string, bool) { return c.name, c.about, c.compared })
	flag.IntVar(&o.rounds, "rounds", 3, "how many `times` to measure each row")
	flag.IntVar(&o.seconds, "seconds", 2, "the `length` of each run; a row takes two a round")
	flag.Parse()
	if o.rounds < 1 || o.seconds < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if o.setups[0].name != setups[0].name { // every figure is relative to it
		o.setups = append(setups[:1:1], o.setups...)
	}
	if err := run(o); err != nil {
		log.Fatal("bench: ", err)
	}
}

// choice defines a flag that picks rows of a list by name.
func choice[T any](flagName string, all []T, picked *[]T, describe func(T) (name, about string, usual bool)) {
	var names, defaults []string
	usage := "a comma-separated `list` of these, or all; the default is those marked *:"
	for _, row := range all {
		name, about, usual := describe(row)
		names = append(names, name)
		if usual {
			defaults, about = append(defaults, name), about+" *"
		}
		usage += "\n" + name + ": " + about
	}
	pick := func(list string) error {
		chosen := strings.Split(list, ",")
		if list == "all" {
			chosen = names
		}
		*picked = nil
		for i, name := range names {
			if slices.Contains(chosen, name) {
				*picked = append(*picked, all[i])
			}
		}
		if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }); i >= 0 {
			return fmt.Errorf("%q is not one of %s", chosen[i], strings.Join(names, ", "))
		}
		return nil
	}
	_ = pick(strings.Join(defaults, ",")) // these names are known
	flag.Func(flagName, usage, pick)
}

func run(o options) error {
	dir, err := os.MkdirTemp("", "llmlimit-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	source := &upstream{}
	server := httptest.NewServer(source)
	defer server.Close()

	var proxies []*proxy
	for _, s := range o.setups {
		log.Printf("starting %s: %s", s.name, s.about)
		p := &proxy{setup: s, upstream: source, upstreamPort: server.Listener.Addr().(*net.TCPAddr).Port}
		defer p.stop()
		if p.dir, err = os.MkdirTemp(dir, s.name); err != nil {
			return err
		}
		if err := prepare(p, o.calls); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		proxies = append(proxies, p)
	}

	measured := results{}
	for round := range o.rounds {
		for _, c := range o.calls {
			log.Printf("round %d of %d: %s", round+1, o.rounds, c.name)
			for _, p := range proxies {
				if !p.runs(c) {
					continue
				}
				s, err := measure(p, c, o.seconds)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", p.name, c.name, err)
				}
				measured[row{c.name, p.name}] = append(measured[row{c.name, p.name}], s)
			}
		}
	}
	fmt.Printf("\n%s; medians of %d rounds of %d s; µs a call\n\n", rig.Newest().Name, o.rounds, o.seconds)
	return errors.Join(measured.print(os.Stdout, o), printFootprints(os.Stdout, proxies))
}

// prepare starts a proxy, checks that it does its job, and warms it up.
func prepare(p *proxy, calls []call) error {
	if err := p.start(p); err != nil {
		return err
	}
	for _, c := range calls {
		if !p.runs(c) {
			continue
		}
		if err := p.verify(c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	_, err := p.load(warmUp, connections, 1)
	return err
}

func measure(p *proxy, c call, seconds int) (sample, error) {
	busy, err := p.load(c, connections, seconds)
	if err != nil {
		return sample{}, err
	}
	alone, err := p.load(c, 1, seconds)
	return sample{cpu: busy.cpu, latency: alone.latency}, err
}
