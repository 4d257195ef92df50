package simulate

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// capacity is the calls a minute for which every setting's provider has room.
const capacity = 360

// setting is a provider, the calls that it gets and the proxy: all but the arrivals.
type setting struct {
	name    string
	dialect provider.Dialect
	// mixed gives answers of 0.2 to 60 s and prompts of 200 to 5,000 tokens.
	mixed bool
	// byRequests makes RPM the limit that binds, rather than tokens.
	byRequests     bool
	stream, unseen float64
	keys, workers  int
	install        host.Install
	sdk            string
	retries        *int
}

// spread is the range of settings in which the main goals must hold.
var spread = []setting{
	{name: "openai", dialect: provider.OpenAI},
	{name: "anthropic", dialect: provider.Anthropic},
	{name: "openai-rpm", dialect: provider.OpenAI, byRequests: true, mixed: true, stream: 0.5},
	{name: "openai-mixed", dialect: provider.OpenAI, mixed: true},
	{name: "anthropic-mixed", dialect: provider.Anthropic, mixed: true},
	{name: "anthropic-streamed", dialect: provider.Anthropic, mixed: true, stream: 1},
	{name: "openai-unseen", dialect: provider.OpenAI, mixed: true, stream: 0.5, unseen: 0.3},
	{name: "anthropic-unseen-2workers", dialect: provider.Anthropic, mixed: true, stream: 0.5, unseen: 0.3, workers: 2},
	{name: "openai-5keys-2workers", dialect: provider.OpenAI, mixed: true, stream: 0.5, keys: 5, workers: 2},
	{name: "anthropic-pair", dialect: provider.Anthropic, mixed: true, stream: 0.5, install: host.Pair},
	{name: "openai-pair-one-vm", dialect: provider.OpenAI, mixed: true, stream: 0.5, install: host.PairInOneVM},
	{name: "openai-single", dialect: provider.OpenAI, mixed: true, stream: 0.5, install: host.Single},
	{name: "bedrock-headerless", dialect: provider.Bedrock, mixed: true, stream: 1},
}

// sample returns some of the spread for a goal that is slow to run, or all of it if seeds are asked for.
func sample(names ...string) (settings []setting) {
	for _, s := range spread {
		if slices.Contains(names, s.name) || manySeeds() {
			settings = append(settings, s)
		}
	}
	return settings
}

func manySeeds() bool { return os.Getenv("LLMLIMIT_SEEDS")+os.Getenv("LLMLIMIT_SEED") != "" }

// workload gives the groups the setting's SDK, keys and sizes, where they have none.
func (s setting) workload(spent float64, groups ...Group) *Workload {
	w := &Workload{Workers: s.workers, Install: s.install}
	p := &w.Provider
	p.Dialect, p.Spent, p.Unseen, p.Accounts = s.dialect, spent, s.unseen, map[string]string{"*": "organisation"}
	input, output := Exactly[int64](1000), Exactly[int64](100)
	if s.mixed {
		input, output = Range[int64]{200, 5000}, Range[int64]{20, 200}
		p.Latency = Range[time.Duration]{200 * time.Millisecond, time.Minute}
	}
	const framing = 3
	cost := mean(input) + framing
	switch s.dialect {
	case provider.Anthropic:
		p.Cached = 0.8
		cost *= 1 - p.Cached
	case provider.Azure:
		cost += float64(output.Most)
	case provider.Bedrock, provider.Groq, provider.Mistral:
		cost += mean(output)
	}
	const ample = 4
	calls := capacity / (1 - s.unseen)
	requests, tokens := calls*ample, calls*cost
	if s.byRequests {
		requests, tokens = calls, tokens*ample
	}
	p.Limits = provider.Limits{RPM: int64(requests), TPM: int64(tokens), ITPM: int64(tokens), OTPM: int64(calls * mean(output) * ample)}
	for _, g := range groups {
		g.SDK, g.Retries, g.Stream = cmp.Or(g.SDK, s.sdk), cmp.Or(g.Retries, s.retries), s.stream
		g.Input, g.Output = cmp.Or(g.Input, input), cmp.Or(g.Output, output)
		for i := range s.keys {
			g.Keys = append(g.Keys, "key-"+strconv.Itoa(i))
		}
		w.Callers = append(w.Callers, g)
	}
	return w
}

func mean(r Range[int64]) float64 {
	if r.Least == r.Most {
		return float64(r.Least)
	}
	return float64(r.Most-r.Least) / math.Log(float64(r.Most)/float64(r.Least))
}

// burst is so many seconds' worth of capacity, sent within a second.
func burst(seconds int) Group { return Group{Burst: capacity * seconds / 60, For: time.Second} }

// steady is Poisson arrivals at a share of the capacity.
func steady(share float64, span time.Duration) Group {
	return Group{PerMinute: share * capacity, For: span}
}

func named(name string, g Group) Group {
	g.Name, g.Headers = name, host.Headers{{"x-team", name}}
	return g
}

// outcome is one seed's runs. The one with no filter is made only if a goal needs it.
type outcome struct {
	*Run
	seed    uint64
	without func() *Run
}

// goal is a figure and its bounds, which every seed must meet.
type goal struct {
	name        string
	measure     func(outcome) float64
	least, most float64
}

func atMost(most float64, name string, measure func(outcome) float64) goal {
	return goal{name, measure, math.Inf(-1), most}
}

func atLeast(least float64, name string, measure func(outcome) float64) goal {
	return goal{name, measure, least, math.Inf(1)}
}

// miss is how far a figure is outside the bounds. It is negative inside them.
func (g goal) miss(figure float64) float64 { return max(g.least-figure, figure-g.most) }

// seeds are 1 to LLMLIMIT_SEEDS, or only LLMLIMIT_SEED.
func seeds(t *testing.T) (first, last uint64) {
	t.Helper()
	one := os.Getenv("LLMLIMIT_SEED")
	last, err := strconv.ParseUint(cmp.Or(one, os.Getenv("LLMLIMIT_SEEDS"), "1"), 10, 32)
	if err != nil || last == 0 {
		t.Fatal("LLMLIMIT_SEEDS and LLMLIMIT_SEED must be positive whole numbers")
	}
	if one != "" {
		return last, last
	}
	return 1, last
}

// configure returns the plugin configuration for some YAML and, if not empty, some custom rules.
func configure(t *testing.T, yaml, rules string) string {
	t.Helper()
	var compiled *compile.Output
	var err error
	if rules != "" {
		if compiled, err = compile.Policy(fstest.MapFS{"custom.rego": {Data: []byte("package llmlimit.custom\n\n" + rules)}}); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := setup.Parse("", []byte(yaml), compiled)
	if err != nil {
		t.Fatal(err)
	}
	return string(loaded.JSON)
}

// check runs a scenario on each seed, and logs each figure's worst and, in brackets, its median.
func check(t *testing.T, name string, w *Workload, config string, goals ...goal) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		plugin := configure(t, config, "")
		figures := make([][]float64, len(goals))
		first, last := seeds(t)
		for seed := first; seed <= last; seed++ {
			o := runSeed(t, w, Options{Seed: seed, Plugin: plugin})
			for i, g := range goals {
				figures[i] = append(figures[i], g.measure(o))
			}
		}
		var line []string
		for i, g := range goals {
			worst := slices.MaxFunc(figures[i], func(a, b float64) int { return cmp.Compare(g.miss(a), g.miss(b)) })
			text := fmt.Sprintf("%s %.3g (%.3g)", g.name, worst, slices.Sorted(slices.Values(figures[i]))[len(figures[i])/2])
			if !(g.miss(worst) <= 0) { // so that NaN fails
				t.Fail()
				text += fmt.Sprintf(" MISSES %g..%g on seed %d", g.least, g.most, first+uint64(max(0, slices.Index(figures[i], worst))))
			}
			line = append(line, text)
		}
		t.Logf("%s: %s", t.Name(), strings.Join(line, ", "))
	})
}

func runSeed(t *testing.T, w *Workload, o Options) outcome {
	t.Helper()
	with, err := WithFilter(t.Context(), w, o)
	if err != nil {
		t.Fatalf("seed %d: %v", o.Seed, err)
	}
	if with.Errors > 0 {
		t.Errorf("seed %d: the filter counted %d faults of its own: %v", o.Seed, with.Errors, with.Logs)
	}
	return outcome{with, o.Seed, sync.OnceValue(func() *Run {
		without, err := WithoutFilter(t.Context(), w, o.Seed)
		if err != nil {
			t.Fatalf("seed %d: %v", o.Seed, err)
		}
		return without
	})}
}

func share[T int | Seconds](part, whole T) float64 { return float64(part) / float64(whole) }

// admitted counts a group's successful calls, or all, that left for the provider within a span.
func (o outcome) admitted(group string, from, to time.Duration) (n int) {
	for _, c := range o.Calls {
		if at, ok := c.Admitted(); ok && from <= at && at < to && (group == "" || c.Group == group) {
			n++
		}
	}
	return n
}
