package filter_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// through plays a simulated provider that several hosts call.
func through(p *provider.Provider, h *host.Host) host.Upstream {
	return func(r *host.Received) host.Response {
		header := http.Header{}
		for _, pair := range r.Headers {
			header.Add(pair[0], pair[1])
		}
		answer := p.Respond(h.Now(), provider.Request{Method: r.Method, Path: r.Path, Header: header, Body: []byte(r.Body)})
		response := host.Response{Status: answer.Status, Delay: answer.Delay}
		for name := range answer.Header {
			response.Headers = append(response.Headers, [2]string{name, answer.Header.Get(name)})
		}
		for _, chunk := range answer.Chunks {
			response.Body, response.Delay = response.Body+string(chunk.Data), response.Delay+chunk.Delay
		}
		return response
	}
}

// Replicas share nothing of their pacing: each learns of the others only from the provider's answers.
func TestManyReplicasLeaveNoCapacityUnused(t *testing.T) {
	const rpm, lasts, settled, period, step = 600, 4 * time.Minute, time.Minute, 10 * time.Second, 20 * time.Millisecond
	for _, c := range []struct {
		replicas int
		dialect  provider.Dialect
		load     float64
	}{
		{4, provider.OpenAI, 1.5}, {24, provider.OpenAI, 1.5}, {24, provider.OpenAI, 0.8}, {24, provider.Gemini, 1.5},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			p := provider.New(provider.Config{
				Dialect: c.dialect, Limits: provider.Limits{RPM: rpm}, Spent: 0.9, Shape: provider.Shape{Latency: 300 * time.Millisecond, Generation: time.Second},
			})
			var hosts []*host.Host
			for seed := range c.replicas {
				hosts = append(hosts, start(t, host.Config{Seed: uint64(seed), Plugin: fmt.Sprintf(`{"provider": %q}`, c.dialect)}))
			}
			// A caller retries twice, when it is told to.
			var offered, served int
			var try func(h *host.Host, attempt int)
			try = func(h *host.Host, attempt int) {
				call := h.Start(chat("key", "x-stainless-retry-count", strconv.Itoa(attempt)), through(p, h))
				var poll func()
				poll = func() {
					switch wait, _ := strconv.Atoi(call.Headers.Get("retry-after-ms")); {
					case !call.Done:
						h.After(100*time.Millisecond, poll)
					case call.Status == 200:
						served++
					case attempt < 2 && wait > 0:
						h.After(time.Duration(wait)*time.Millisecond, func() { try(h, attempt+1) })
					}
				}
				poll()
			}
			random := rand.New(rand.NewPCG(1, 2))
			var last provider.Stats
			var least, most, accepted, refused = rpm, 0, 0, 0
			for now := step; now <= lasts; now += step {
				if random.Float64() < c.load*rpm*step.Minutes() {
					offered++
					try(hosts[random.IntN(len(hosts))], 0)
				}
				for _, h := range hosts {
					h.Advance(step)
				}
				if now%period != 0 {
					continue
				}
				stats := p.Stats(hosts[0].Now())
				if n := stats.Received - stats.Refused - (last.Received - last.Refused); now > settled {
					least, most, accepted, refused = min(least, n), max(most, n), accepted+n, refused+stats.Refused-last.Refused
				}
				last = stats
			}
			usual := min(c.load, 1) * rpm * period.Minutes()
			use, refusals := 100*float64(accepted)/(usual*float64((lasts-settled)/period)), 100*float64(refused)/float64(accepted+refused)
			t.Logf("%.1f%% of what could be served, %d to %d calls in each %v; the provider refused %.1f%%; %d of %d served",
				use, least, most, period, refusals, served, offered)
			if use < 97 || float64(least) < usual*0.6 || float64(most) > usual*1.4 {
				t.Error("pacing is not stable")
			}
		})
	}
}
