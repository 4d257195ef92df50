package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/traffic"
	"github.com/llmlimit/llmlimit/policy"
)

var (
	soakCalls = flag.Int("soak-calls", 24_000, "how many plain HTTP calls the soak sends through each Envoy, beside its other traffic")
	soakTime  = flag.Duration("soak-time", 3*time.Hour, "how long the soak may send calls, if that is less")
	soakSeed  = flag.Uint64("soak-seed", 1, "the seed of the soak's calls")
)

const (
	soakCallers, soakSlots = 48, 100
	// The budget never binds, and refills so slowly that one lost reservation shows.
	soakBudget, soakWindow = 400_000_000, 30 * 24 * time.Hour
	// The first call spends enough that the budget never fills again, which would hide a leak.
	soakPrimer = 50_000_000
	// soakPrice is what every token costs, in micros.
	soakPrice     = 3
	soakStatusKey = "dummy-status-key"
)

// config changes at each reload: whether calls wait, and whether a 200 is held.
func (s *soak) config(version int) string {
	return fmt.Sprintf(`{"stream_errors":%q,"pacing":{"max_hold":"%dms"},"limits":[
		{"name":"budget","per":[],"concurrency":%d,"meters":[{"unit":"tokens","limit":%d,"window":"month"}]},
		{"name":"spend","per":["model"],"budget":{"month":1000000},"scope":"proxy","reserve":"max"},
		{"name":"per-key","rpm":100000000},
		{"name":"scarce","match":{"model":"scarce"},"per":[],"concurrency":1,"max_wait":%q},
		{"name":"closed","match":{"model":"closed"},"rpm":0}],
		"prices":{"*":{"input":%d,"output":%[6]d}},"status":{"keys":%q},
		"keys":{%q:"pooled"},"pools":[{"name":"chat","match":{"tenant":"pooled"},"upstreams":%s}]}`,
		[]string{"pass", "status"}[version%2], 50+version, soakSlots, soakBudget, []string{"30s", "30s", "0s"}[version%3],
		soakPrice, policy.Digest(soakStatusKey), policy.Digest(rig.TeamKey), rig.JSON(s.poolUpstreams))
}

// soak is one Envoy with a listener for each install, once with Envoy's defaults and once
// with all that is harder: a small buffer, a route that retries, and HTTP/2 upstream.
type soak struct {
	t       *testing.T
	source  traffic.Source
	sockets traffic.Sockets
	// cases answers the calls before and after the soak.
	cases         script
	pool          *pooled.Flaky
	poolUpstreams []rig.Object

	proxies []*rig.Proxy
	// A WebSocket needs HTTP/1 to the upstream, gRPC needs HTTP/2, and a pool an install that sees the body first.
	forSessions, forGRPC []*rig.Proxy
	poolURLs             []string
	// primedAt is when each budget began to refill.
	primedAt []time.Time

	books   *soakBooks
	reloads atomic.Int64
}

func TestSoak(t *testing.T) {
	for _, envoy := range rig.Envoys() {
		t.Run(envoy.Name, func(t *testing.T) {
			t.Parallel()
			s := &soak{t: t, source: traffic.Source{Seed: *soakSeed, Keys: 300, Odd: 1}, books: newSoakBooks()}
			s.start(envoy)
			began, stage, sent := time.Now(), min(*soakCalls/12+1, 20_000), 0
			var memory []int64
			for sent < *soakCalls && time.Since(began) < *soakTime && !t.Failed() {
				from := sent
				sent = min(sent+stage, *soakCalls)
				s.run(from, sent)
				size, err := s.proxies[0].Memory()
				if err != nil {
					t.Fatal(err)
				}
				memory = append(memory, size>>20)
				t.Logf("%d MiB after %d calls", size>>20, sent)
			}
			t.Logf("%d reloads in %v, under:\n%s", s.reloads.Load(), time.Since(began).Round(time.Second), s.books.summary())
			if t.Failed() {
				return
			}
			const allowance = 24
			if growth := slices.Min(memory[len(memory)*3/4:]) - slices.Max(memory[:len(memory)/2+1]); growth > allowance {
				t.Errorf("memory grew by %d MiB in the second half", growth)
			}
			s.checkSettled()
		})
	}
}

func (s *soak) start(envoy rig.Binary) {
	s.cases = script{
		"":      http.HandlerFunc(s.serve),
		"prime": canned{http.StatusOK, nil, fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"completion_tokens":0}}`, soakPrimer)},
		"probe": canned{http.StatusOK, nil, `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`},
	}
	poolPorts := s.startPool()
	for _, install := range []rig.Install{rig.Flag, rig.Pair, rig.Single} {
		for _, setup := range []rig.Setup{{Upgrades: true}, {BufferLimit: smallBuffer, RetryOn: "connect-failure", UpstreamHTTP2: true}} {
			setup.Target, setup.Group, setup.Reloadable = rig.Target{Envoy: envoy, Install: install}, "soak", true
			setup.Config, setup.Upstream, setup.Pooled = s.config(0), s.cases, poolPorts
			s.cases[fmt.Sprint("gate", len(s.proxies))] = newGate(s.cases["probe"])
			s.addListener(setup)
		}
	}
	for _, p := range s.proxies {
		primer := scripted("prime", false)
		primer.Body = chat(traffic.UsualModel, "Hello", 16)
		wantOK(s.t, p.Do(primer))
		s.books.tokens[traffic.UsualModel] += soakPrimer
		s.primedAt = append(s.primedAt, time.Now())
	}
}

func (s *soak) startPool() (ports map[string]int) {
	s.pool, ports = pooled.NewFlaky(), map[string]int{}
	for _, name := range rig.Vendors {
		ports[name] = rig.StartUpstream(s.t, s.pool.Handlers[name])
		s.poolUpstreams = append(s.poolUpstreams, rig.PoolUpstream(name, ports[name]))
	}
	return ports
}

func (s *soak) addListener(setup rig.Setup) {
	p := rig.Start(s.t, setup)
	s.proxies = append(s.proxies, p)
	if setup.UpstreamHTTP2 {
		s.forGRPC = append(s.forGRPC, p)
	} else {
		s.forSessions = append(s.forSessions, p)
	}
	if setup.Exact() {
		s.poolURLs = append(s.poolURLs, p.URL)
	}
}

// run plays the traffic numbered from up to to, and reloads a listener after every thousand.
func (s *soak) run(from, to int) {
	var next atomic.Int64
	var reloading sync.Mutex
	next.Store(int64(from))
	together(soakCallers, func(int) {
		for n := int(next.Add(1) - 1); n < to && !s.t.Failed(); n = int(next.Add(1) - 1) {
			s.play(n)
			if n%1000 == 0 {
				reloading.Lock()
				count := int(s.reloads.Add(1) - 1)
				if err := s.proxies[count%len(s.proxies)].Reload(s.config(1 + count/len(s.proxies))); err != nil {
					s.t.Error(err)
				}
				reloading.Unlock()
			}
		}
	})
}
