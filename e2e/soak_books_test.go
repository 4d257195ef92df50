package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/traffic"
)

// soakOutcome is how a call, a socket or a conversation has ended.
type soakOutcome int

const (
	whole soakOutcome = iota
	refused
	brokenOff
	soakOutcomes
)

// soakBooks is what the soak's clients saw.
type soakBooks struct {
	mu sync.Mutex
	// outcomes is by kind of traffic, and tokens, which whole answers reported, by model.
	outcomes map[string][soakOutcomes]int
	tokens   map[string]int
}

func newSoakBooks() *soakBooks {
	return &soakBooks{outcomes: map[string][soakOutcomes]int{}, tokens: map[string]int{}}
}

func (b *soakBooks) add(kind string, outcome soakOutcome, model string, tokens int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := b.outcomes[kind]
	counts[outcome]++
	b.outcomes[kind] = counts
	b.tokens[model] += tokens
}

func (b *soakBooks) summary() string {
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(b.outcomes)) {
		n := b.outcomes[kind]
		lines = append(lines, fmt.Sprintf("%d %s, of which %d refused here and %d broken off", n[whole]+n[refused]+n[brokenOff], kind, n[refused], n[brokenOff]))
	}
	return strings.Join(lines, "\n")
}

// exactModels are those whose every answer comes whole, so that the clients know what each must be charged.
var exactModels = []string{traffic.GRPCModel, traffic.ResponsesModel, traffic.RealtimeModel, pooled.Model}

// checkSettled holds the filter's books against each other and the clients', once all calls have ended.
func (s *soak) checkSettled() {
	first := s.proxies[0]
	for _, p := range s.proxies {
		p.AwaitActive(0)
	}
	for _, metric := range []string{"llmlimit_errors_total", "llmlimit_queue_depth", "llmlimit_unpriced_calls_total", "llmlimit_unreadable_total"} {
		if n := first.Stat(metric); n != 0 {
			s.t.Errorf("%s is %d", metric, n)
		}
	}
	s.checkFailovers()
	s.checkMoney(s.settledSpend())
	s.checkTokens()
	s.checkSlots()
}

func (s *soak) checkFailovers() {
	faults, failovers := s.pool.Faults(), s.proxies[0].Stat("llmlimit_failovers_total")
	s.t.Logf("the pool's first account failed %d attempts, and %d were failed over", faults, failovers)
	if failovers == 0 || failovers > faults {
		s.t.Error("want some failovers, and none without a fault")
	}
}

// settledSpend checks that no bucket has anything reserved, and returns the micros that the budgets hold, by their selectors.
func (s *soak) settledSpend() map[string]int {
	spent := map[string]int{}
	for _, p := range s.proxies {
		for _, bucket := range s.readStatus(p) {
			for _, meter := range bucket.Meters {
				if meter.Reserved != 0 || bucket.Waiting != 0 {
					s.t.Errorf("%s has not settled: %+v", p.Name, *bucket)
				}
				if bucket.Limit == "spend" {
					spent[bucket.Per] += int(meter.Used)
				}
			}
		}
	}
	return spent
}

func (s *soak) checkMoney(spent map[string]int) {
	if time.Now().UTC().Month() != s.primedAt[0].UTC().Month() {
		s.t.Log("the budgets started afresh on the way, so they cannot be held against the charges")
		return
	}
	held, charged := 0, s.proxies[0].Stat(`llmlimit_used_totallimit=\.=spend;.*meter=\.=money;`)
	for _, micros := range spent {
		held += micros
	}
	s.t.Logf("%d micros were charged, and the budgets hold %d: %v", charged, held, spent)
	if held != charged {
		s.t.Errorf("the budgets differ from the charges by %d micros", held-charged)
	}
	for _, model := range exactModels {
		got, want := spent["model="+model], s.books.tokens[model]*soakPrice
		most := want
		if model == pooled.Model {
			// An account that resets a call may be working on it, so the filter charges an estimate.
			const largestEstimate = 2000
			most += s.pool.Resets() * largestEstimate * soakPrice
		}
		if got < want || got > most {
			s.t.Errorf("the budgets of %s hold %d micros, want %d to %d", model, got, want, most)
		}
	}
}

func (s *soak) checkTokens() {
	t, first := s.t, s.proxies[0]
	for _, model := range exactModels {
		counted, reported := first.Metric("llmlimit_tokens_total", model), s.books.tokens[model]
		t.Logf("%s: %d tokens were reported, and %d counted", model, reported, counted)
		if counted != reported || reported == 0 {
			t.Error("want the same, and some")
		}
	}
	estimated := first.Metric("llmlimit_tokens_total", traffic.DroppedModel) - s.books.tokens[traffic.DroppedModel]
	if estimated <= 0 {
		t.Errorf("the answers that were broken off count %d tokens", estimated)
	}
	charged, reported := first.Stat(`llmlimit_used_totallimit=\.=budget;.*meter=\.=tokens;`), 0
	for _, tokens := range s.books.tokens {
		reported += tokens
	}
	if charged < reported {
		t.Errorf("%d tokens were charged, but whole answers alone reported %d", charged, reported)
	}
	missing := 0
	for i, p := range s.proxies {
		left := number(t, p.Do(scripted("probe", false)), "x-ratelimit-remaining-tokens")
		missing += soakBudget - left + int(soakBudget*time.Since(s.primedAt[i]).Seconds()/soakWindow.Seconds())
	}
	t.Logf("%d tokens were charged, and the buckets lack %d", charged, missing)
	if gap := missing - charged; max(gap, -gap) > traffic.MaxTokens/4 {
		t.Errorf("the buckets differ from the charges by %d tokens", gap)
	}
}

func (s *soak) checkSlots() {
	for i, p := range s.proxies {
		name := fmt.Sprint("gate", i)
		upstream, _ := s.cases[name].(*gate)
		admitted := upstream.burst(s.t, soakSlots+5, func(int) rig.Reply { return p.Do(scripted(name, false)) })
		if admitted != soakSlots {
			s.t.Errorf("%s has %d slots, want %d", p.Name, admitted, soakSlots)
		}
	}
}
