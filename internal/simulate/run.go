package simulate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const (
	// maxCalls bounds a run's time and memory.
	maxCalls = 1_000_000
	// patience is how long a run goes on after the last arrival. Calls that are left have failed.
	patience = time.Hour
)

// Options are the filter and the seed. Equal seeds give both runs the same calls.
type Options struct {
	Seed uint64
	// Module, Plugin and OnProgress are as in host.Config.
	Module     []byte
	Plugin     string
	OnProgress func(step string)
}

// Run is the record of a workload.
type Run struct {
	// Calls are in order of arrival.
	Calls []*Call
	// Logs are the module's latest lines, and Errors its count of its own faults.
	Logs   []host.Log
	Errors int64

	workload *Workload
	// accepted are the trips that the provider accepted, in that order.
	accepted []*Trip
	// openers are each account's first trip, from which it starts to refill.
	openers []*Trip
}

// WithoutFilter runs the callers straight against the provider, or the first upstream.
func WithoutFilter(ctx context.Context, w *Workload, seed uint64) (*Run, error) {
	s, err := prepare(*w, "")
	if err != nil {
		return nil, err
	}
	return play(ctx, s.workload, seed, &bare{})
}

// WithFilter runs the callers through the module.
func WithFilter(ctx context.Context, w *Workload, o Options) (*Run, error) {
	s, err := prepare(*w, o.Plugin)
	if err != nil {
		return nil, err
	}
	return s.withFilter(ctx, o)
}

func (s *stage) withFilter(ctx context.Context, o Options) (*Run, error) {
	w := s.workload
	h, err := host.New(ctx, host.Config{
		Module: o.Module, Plugin: s.plugin, Env: s.env, OnProgress: o.OnProgress,
		Install: w.Install, Workers: w.Workers, Seed: o.Seed, Start: epoch,
	})
	if err != nil {
		return nil, err
	}
	defer h.Close()
	run, err := play(ctx, w, o.Seed, filtered{h})
	if err != nil {
		return nil, err
	}
	if err := h.Err(); err != nil {
		return nil, fmt.Errorf("the module died: %w", err)
	}
	run.Logs, run.Errors = h.Logs(), h.Metric("llmlimit_errors_total")
	return run, nil
}

// simulation is a run in progress.
type simulation struct {
	world
	*Run
	// upstreams has one for each of the workload's, or else for its provider.
	upstreams []*upstream
	accounts  map[[2]string]bool
	// busy counts calls in progress and arrivals that are due.
	busy int
}

func play(ctx context.Context, w *Workload, seed uint64, in world) (*Run, error) {
	w = w.withDefaults()
	s := &simulation{world: in, Run: &Run{workload: w}, accounts: map[[2]string]bool{}}
	for i := range w.Upstreams {
		s.upstreams = append(s.upstreams, w.Upstreams[i].start())
	}
	if len(s.upstreams) == 0 {
		s.upstreams = append(s.upstreams, w.Provider.start())
	}
	var lastArrival time.Duration
	for i := range w.Callers {
		g := &w.Callers[i]
		c, err := newClient(g)
		if err != nil {
			return nil, err
		}
		source := &source{simulation: s, group: g, client: c, random: rand.New(rand.NewPCG(seed, uint64(i)))}
		source.start()
		lastArrival = max(lastArrival, g.Start+g.For)
	}
	s.RunUntil(func() bool { return s.busy == 0 || len(s.Calls) > maxCalls || ctx.Err() != nil }, lastArrival+patience)
	if len(s.Calls) > maxCalls {
		return nil, fmt.Errorf("the workload makes more than %d calls: shorten it, or give its loops more time to think", maxCalls)
	}
	for _, c := range s.Calls {
		if c.Ended == 0 {
			c.Ended = s.Elapsed()
		}
	}
	return s.Run, ctx.Err()
}

// source makes one group's calls.
type source struct {
	*simulation
	group  *Group
	client *client
	random *rand.Rand
	made   int
}

func (s *source) start() {
	g := s.group
	for range g.Burst {
		s.at(g.Start+scale(g.For, s.random.Float64()), func() { s.call(nil) })
	}
	for range g.Loops {
		s.loop(g.Start)
	}
	if g.PerMinute > 0 {
		s.poisson(g.Start)
	}
}

func (s *source) at(when time.Duration, f func()) {
	s.busy++
	s.after(when-s.Elapsed(), func() {
		s.busy--
		f()
	})
}

func (s *source) poisson(from time.Duration) {
	next := from + scale(time.Minute, s.random.ExpFloat64()/s.group.PerMinute)
	if next < s.group.Start+s.group.For {
		s.at(next, func() {
			s.call(nil)
			s.poisson(next)
		})
	}
}

func (s *source) loop(next time.Duration) {
	if next < s.group.Start+s.group.For {
		s.at(next, func() {
			think := s.group.Think.draw(s.random)
			s.call(func() { s.loop(s.Elapsed() + think) })
		})
	}
}

// call starts a call, and runs then, unless it is nil, once the call has ended.
func (s *source) call(then func()) {
	g := s.group
	record := &Call{Group: g.Name, Arrived: s.Elapsed(), spec: spec{
		group: g, key: g.Keys[s.made%len(g.Keys)], members: g.Body,
		input: g.Input.draw(s.random), output: g.Output.draw(s.random),
		slowness: s.random.Float64(), distance: s.random.Float64(), number: len(s.Calls),
		stream: s.random.Float64() < g.Stream, malformed: s.random.Float64() < g.Malformed,
	}}
	s.made++
	s.busy++
	s.Calls = append(s.Calls, record)
	seed := s.random.Uint64()
	c := &caller{
		simulation: s.simulation, Call: record, client: s.client, then: then,
		random: rand.New(rand.NewPCG(seed, 0)), luck: rand.New(rand.NewPCG(seed, 1)),
	}
	if g.GiveUp > 0 {
		c.deadline = s.after(g.GiveUp, c.giveUp)
	}
	c.try()
}
