package simulate

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/sdk"
)

// Call is what an application asked its SDK for. Times count from the start of the run.
type Call struct {
	Group          string
	Arrived, Ended time.Duration
	Succeeded      bool
	// FellBack is when the call failed and was made again without its group's Body, or 0.
	FellBack time.Duration
	Tries    []*Try

	spec spec
}

// Try is one request from the SDK.
type Try struct {
	Sent time.Duration
	// Held is how long the proxy kept it before passing it on or refusing it.
	Held time.Duration
	// Status is what the SDK got, or 0 if it got nothing.
	Status int
	// Trips is empty if the proxy answered. There are several if it retried.
	Trips []*Trip
}

// Trip is one attempt at the provider.
type Trip struct {
	// Left and Returned are when the request left the proxy, and when the response's headers came back.
	Left, Returned time.Duration
	Accepted       bool
	// Lost means that the provider was unreachable or silent.
	Lost bool
	// Upstream is the pool's choice, or "".
	Upstream string
	// Refusal is empty for a call that was accepted, or rejected as malformed.
	Refusal provider.Class

	call *Call
	// to is the index of the upstream that got it. That is the first, unless a pool chose another.
	to   int
	cost provider.Cost
}

// RefusedLocally reports whether the proxy answered in the provider's place.
func (t *Try) RefusedLocally() bool { return t.Status != 0 && len(t.Trips) == 0 }

// Admitted returns when the call left on the trip that gave its answer.
func (c *Call) Admitted() (at time.Duration, ok bool) {
	if !c.Succeeded {
		return 0, false
	}
	trips := c.Tries[len(c.Tries)-1].Trips
	return trips[len(trips)-1].Left, true
}

// ThrownAway counts the answers that the provider worked on and the caller did not wait for.
func (c *Call) ThrownAway() (n int) {
	for _, try := range c.Tries {
		for _, trip := range try.Trips {
			if trip.Accepted {
				n++
			}
		}
	}
	if c.Succeeded {
		n--
	}
	return n
}

// spec is all that is needed to make a call again.
type spec struct {
	group         *Group
	key           string
	input, output int64
	// slowness and distance are its positions in any provider's ranges of latency and network time.
	slowness, distance float64
	number             int
	stream, malformed  bool
	// members are added to the body.
	members map[string]string
}

func (s *spec) latency(p *Provider) time.Duration { return p.Latency.at(s.slowness) }
func (s *spec) oneWay(p *Provider) time.Duration  { return p.Network.at(s.distance) / 2 }

// longestFirstToken bounds the fifth of an answer's time that comes before its first token.
const longestFirstToken = 2 * time.Second

// request is what the provider is given. It has the prompt's size but not its text, which is slow to count.
func (s *spec) request(p *Provider) provider.Request {
	a := apis[p.Dialect]
	header := http.Header{}
	header.Set(a.credentialHeader, strings.Replace(a.credential, "{key}", s.key, 1))
	first := min(s.latency(p)/5, longestFirstToken)
	return provider.Request{
		Method: http.MethodPost, Path: a.pathFor(s.group.Model, s.stream), Header: header, Body: s.body(p, ""),
		Shape: &provider.Shape{ExtraPrompt: s.input, OutputTokens: s.output, Cached: p.Cached, Latency: first, Generation: s.latency(p) - first},
	}
}

func (s *spec) body(p *Provider, prompt string) []byte {
	body := apis[p.Dialect].body(prompt, s.group.Model, s.group.MaxTokens, s.stream)
	if len(s.members) > 0 {
		members, _ := json.Marshal(s.members) // strings always encode
		body = slices.Concat(body[:len(body)-1], []byte(","), members[1:])
	}
	if s.malformed {
		return body[:len(body)-1]
	}
	return body
}

const paragraphTokens = 64

var paragraph = provider.Prompt(paragraphTokens)

func prompt(tokens int) string {
	return strings.Repeat(paragraph, tokens/paragraphTokens) + provider.Prompt(tokens%paragraphTokens)
}

// caller plays the SDK for one call.
type caller struct {
	*simulation
	*Call
	client *client
	random *rand.Rand
	// luck decides the provider's faults, one draw for each trip, so that both runs meet the same ones.
	luck *rand.Rand
	then func()
	// deadline is when the application gives up, or nil.
	deadline timer
	// tries counts the SDK's tries, from 0 again after a fallback. current is the latest.
	tries   int
	current *exchange
}

// exchange is one try in progress.
type exchange struct {
	*caller
	*Try
	seen failure
	over bool
	// abort disconnects. It is dropped when the try is over, with the body that it keeps in memory.
	abort func()
	// timeout is the SDK's, or nil.
	timeout timer
	// attempts counts how often the proxy has given the request to the filter.
	attempts int
}

func (c *caller) try() {
	if c.Ended != 0 { // the application gave up while the SDK slept
		return
	}
	x := &exchange{caller: c, Try: &Try{Sent: c.Elapsed()}, seen: failure{try: c.tries, chance: c.random.Float64()}}
	c.Tries, c.tries, c.current = append(c.Tries, x.Try), c.tries+1, x
	if c.spec.group.Bypass {
		x.watch(direct(x.travel, x.receive))
		return
	}
	var abort func()
	x.attempt(&abort)
	x.watch(func() { abort() })
}

// attempt gives the request to the filter, and does so again if the response asks for a failover and the proxy has retries left.
func (x *exchange) attempt(abort *func()) {
	x.attempts++
	dropped := false
	*abort = x.exchange(x.frame, x.travel, func(f host.Frame) {
		if f.Headers.Get(failoverHeader) != "" && x.attempts <= x.workload.ProxyRetries {
			dropped = true
			x.after(0, func() {
				if !x.over {
					x.attempt(abort)
				}
			})
		}
		if !dropped {
			x.receive(f)
		}
	})
}

// frame is the request as the proxy gets it.
func (x *exchange) frame() host.Frame {
	c, w := x.caller, x.workload
	text, request := prompt(int(c.spec.input)), c.spec.request(&w.Provider)
	if len(w.Upstreams) > 0 {
		text = distinct(text, c.spec.number)
	}
	if len(w.Upstreams) > 0 && w.Provider.Dialect == provider.Bedrock { // a pool cannot take a signed call
		request.Header.Set("authorization", "Bearer "+c.spec.key)
	}
	body := c.spec.body(&w.Provider, text)
	h := host.Headers{
		{":authority", apis[c.workload.Provider.Dialect].host}, {":path", request.Path}, {":method", request.Method}, {":scheme", "https"},
		{"content-type", "application/json"}, {"content-length", strconv.Itoa(len(body))},
	}
	if w.ProxyRetries > 0 {
		h = append(h, [2]string{attemptHeader, strconv.Itoa(x.attempts)})
	}
	own := c.spec.group.Headers
	marks := c.client.Headers(sdk.Try{Number: x.seen.try, Most: c.client.retries + 1, Timeout: c.client.timeout})
	marks = slices.DeleteFunc(marks, func(mark [2]string) bool { return own.Values(mark[0]) != nil })
	return host.Frame{Headers: slices.Concat(h, pairs(request.Header), marks, own), Data: body, End: true}
}

func pairs(header http.Header) (h host.Headers) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		h = append(h, [2]string{strings.ToLower(name), header.Get(name)})
	}
	return h
}

// watch disconnects if the headers do not come within the SDK's timeout.
func (x *exchange) watch(abort func()) {
	if x.over {
		return
	}
	x.abort = abort
	if x.client.timeout == 0 {
		return
	}
	x.timeout = x.after(x.client.timeout, func() {
		if x.Status == 0 {
			x.hangUp()
			x.finish()
		}
	})
}

func (x *exchange) hangUp() {
	x.endHold()
	abort := x.abort
	x.close()
	abort()
}

// close lets go of the try. A timeout that was left to run out would keep it in memory for ten minutes.
func (x *exchange) close() {
	x.over, x.abort = true, nil
	if x.timeout != nil {
		x.timeout.Stop()
	}
}

// giveUp abandons a call that has not ended.
func (c *caller) giveUp() {
	if !c.current.over {
		c.current.hangUp()
	}
	c.end()
}

func (x *exchange) endHold() {
	if len(x.Trips) == 0 {
		x.Held = x.Elapsed() - x.Sent
	}
}

// travel takes a request that has left the proxy to the provider.
func (x *exchange) travel(name string, reply func(host.Frame)) {
	x.endHold()
	trip := &Trip{Left: x.Elapsed(), Upstream: name, call: x.Call, to: max(indexOf(x.workload.Upstreams, name), 0)}
	x.Trips = append(x.Trips, trip)
	to := x.upstreams[trip.to]
	request, oneWay := x.spec.request(to.settings), x.spec.oneWay(to.settings)
	request.Seed = x.luck.Uint64()
	x.after(oneWay, func() {
		unreachable, silent := to.settings.darkness(x.Elapsed())
		if unreachable {
			trip.Returned = x.Elapsed() + oneWay
			x.after(oneWay, func() { reply(host.Frame{Reset: true}) })
		}
		trip.Lost = unreachable || silent
		if trip.Lost {
			return
		}
		response := to.respond(x.Elapsed(), request)
		trip.cost, trip.Refusal = response.Record.Cost, response.Record.Refusal
		trip.Returned = x.Elapsed() + response.Delay + oneWay
		trip.Accepted = response.Status == http.StatusOK && trip.Refusal == ""
		if trip.Accepted {
			x.accepted = append(x.accepted, trip)
		}
		account := [2]string{response.Record.Account, response.Record.Model}
		if response.Record.Model != "" && !x.accounts[account] {
			x.accounts[account], x.openers = true, append(x.openers, trip)
		}
		x.answer(&response, oneWay, reply)
	})
}

func (x *exchange) answer(r *provider.Response, oneWay time.Duration, reply func(host.Frame)) {
	headers := append(host.Headers{{":status", strconv.Itoa(r.Status)}}, pairs(r.Header)...)
	if r.Header.Get("Content-Type") == "application/json" {
		headers = append(headers, [2]string{"content-length", strconv.Itoa(len(r.Chunks[0].Data))})
	}
	delay := r.Delay + oneWay
	x.after(delay, func() { reply(host.Frame{Headers: headers}) })
	for i, chunk := range r.Chunks {
		delay += chunk.Delay
		frame := host.Frame{Data: chunk.Data, End: i == len(r.Chunks)-1}
		x.after(delay, func() { reply(frame) })
	}
}

func (x *exchange) receive(f host.Frame) {
	if x.over {
		return
	}
	if f.Headers != nil {
		x.endHold()
		x.Status, _ = strconv.Atoi(f.Headers.Get(":status")) // the host has checked it
		x.seen.status, x.seen.headers = x.Status, f.Headers
	}
	if x.Status != http.StatusOK {
		x.seen.body += string(f.Data)
	}
	if f.End && x.Status == http.StatusOK && len(x.Trips) > 0 {
		x.Succeeded = x.Trips[len(x.Trips)-1].Accepted
	}
	if f.End || f.Reset {
		x.finish()
	}
}

// finish ends the try. No SDK retries once it has had a 200, even if an error follows.
func (x *exchange) finish() {
	x.close()
	if wait, again := x.client.next(&x.seen); again && x.Status != http.StatusOK {
		x.after(wait, x.try)
		return
	}
	if !x.Succeeded && x.spec.group.Fallback && x.FellBack == 0 {
		x.FellBack, x.tries, x.spec.members = max(x.Elapsed(), 1), 0, nil
		x.after(0, x.try)
		return
	}
	x.end()
}

func (c *caller) end() {
	c.Ended, c.current = max(c.Elapsed(), 1), nil
	c.busy--
	if c.deadline != nil {
		c.deadline.Stop()
	}
	if c.then != nil {
		c.then()
	}
}
