package host_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// scenario is one exchange through the puppet. The same table runs against real
// Envoy in envoy_test.go, which is where its expectations come from.
type scenario struct {
	name    string
	install host.Install
	// script is x-script, or x-holder and x-reader divided by "||".
	script    string
	request   host.Request
	responses []host.Response // one for each attempt; the last is repeated
	// want has the client's view, each attempt, and each filter's trace.
	want string
	// uneven leaves the traces out, as Envoy's reads cut a large body anywhere.
	uneven bool
}

const (
	gap         = 60 * time.Millisecond
	patience    = 3 * time.Second
	smallBuffer = 32 << 10
)

func (s scenario) scriptedRequest() host.Request {
	r := s.request
	r.Headers = slices.Clone(r.Headers)
	if holder, reader, pair := strings.Cut(s.script, "||"); pair {
		r.Headers = append(r.Headers, host.Headers{{"x-holder", "on:;" + holder}, {"x-reader", "on:;" + reader}}...)
	} else {
		r.Headers = append(r.Headers, [2]string{"x-script", "on:;" + s.script})
	}
	if r.Timeout == 0 {
		r.Timeout = patience
	}
	return r
}

func (s scenario) response(attempt int) host.Response {
	if len(s.responses) == 0 {
		return host.Response{Body: "ok"}
	}
	return s.responses[min(attempt, len(s.responses)-1)]
}

func (s scenario) describe(c *host.Call, logs []string) string {
	client := fmt.Sprint(c.Status, marks(c.Headers), " ", brief(c.Body))
	if c.Err != nil {
		client += " unfinished"
	}
	parts := []string{client}
	for _, r := range c.Upstream {
		seen := "upstream" + marks(r.Headers) + " " + brief(r.Body)
		if !r.Complete {
			seen += " unfinished"
		}
		parts = append(parts, seen)
	}
	for _, line := range logs {
		if _, trace, found := strings.Cut(line, "trace "); found && !s.uneven {
			parts = append(parts, strings.TrimPrefix(trace, "script: "))
		}
	}
	return strings.Join(parts, " | ")
}

// marks shows the headers that scenarios are about.
func marks(h host.Headers) string {
	var shown string
	for _, name := range []string{"mark", "vary", "x-envoy-retry-on", "x-envoy-max-retries", "x-envoy-retriable-status-codes", "grpc-status", "grpc-message"} {
		if values := h.Values(name); values != nil {
			shown += fmt.Sprintf(" %s=%v", name, values)
		}
	}
	return shown
}

func brief(body string) string {
	if len(body) > 30 {
		return fmt.Sprintf("(%d bytes)", len(body))
	}
	return "'" + body + "'"
}

// play describes the exchange on this host, and says why a VM died if one did.
func (s scenario) play(t *testing.T) (string, error) {
	h := start(t, host.Config{Install: s.install, BufferLimit: smallBuffer})
	defer h.Close()
	attempts := 0
	c := h.Do(s.scriptedRequest(), func(*host.Received) host.Response {
		attempts++
		return s.response(attempts - 1)
	})
	h.Advance(patience)
	var logs []string
	for _, line := range h.Logs() {
		logs = append(logs, line.Text)
	}
	return s.describe(c, logs), h.Err()
}

func TestScenarios(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			got, err := s.play(t)
			equal(t, "exchange", got, s.want)
			equal(t, "failure", err, nil)
		})
	}
}

// randomScenario has a filter that pauses, resumes and replies at random. Its
// ticks fall between the chunks, so that real time gives the same order.
func randomScenario(install host.Install, seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, uint64(install)))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	script := func() string {
		side := pick("q", "r")
		rules := []string{"tick: get " + side + "h :method, " + pick("resume "+side, "resume "+side, "resume "+side, "reply 400")}
		for _, event := range []string{"h", "b1", "b2", "e", "t"} {
			if random.IntN(2) == 0 {
				step := pick("", "", "", "wait 25, ", "wait 25, ", "wait 150, ", "read "+side+", ", pick("reply 418, ", ""))
				rules = append(rules, side+event+": "+step+"return "+pick("0", "1", "1", "2", "2", "3"))
			}
		}
		return strings.Join(rules, "; ")
	}
	s := scenario{name: fmt.Sprint("seed ", seed), install: install, script: script(), request: unsized, responses: refusal}
	if install == host.Pair {
		s.script += " || " + script()
	}
	s.request.HTTP2 = random.IntN(4) == 0
	if random.IntN(4) == 0 {
		s.request.Trailers = trailed.Trailers
	}
	if random.IntN(4) == 0 {
		s.request.Headers = host.Headers{{"x-envoy-retry-on", "connect-failure"}}
	}
	s.request.Timeout = 13 * gap
	return s
}

func TestEveryRandomStreamIsLoggedOnce(t *testing.T) {
	for _, install := range []host.Install{host.Flag, host.Single, host.Pair} {
		for seed := range uint64(60) {
			s := randomScenario(install, seed)
			if got, err := s.play(t); err == nil && strings.Count(got, "| qh")+strings.Count(got, "| holder: qh") != 1 {
				t.Errorf("%v, %s: %s", install, s.script, got)
			}
		}
	}
}
