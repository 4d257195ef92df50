package host

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/ratelimit"
)

// RateLimitService imitates Envoy's rate limit service and its Redis, as set up for
// a fleet. Hosts that share one are replicas of each other. It goes by the wall clock
// of the host that calls it, so advance them in step. The zero value answers at once.
type RateLimitService struct {
	// Latency is the time from a call to its answer.
	Latency time.Duration
	// Down makes calls fail as a refused connection does.
	Down bool

	counters ratelimit.Service
}

// Calls returns how many calls have been answered.
func (s *RateLimitService) Calls() int { return s.counters.Stats().Calls }

// Counters returns the keys that Redis holds at a time, with their counts.
func (s *RateLimitService) Counters(now time.Time) map[string]uint64 { return s.counters.Counters(now) }

// callout is a call that the module makes.
type callout struct {
	headers Headers
	body    []byte
	timeout time.Duration
	// done must run once, on the worker's loop and not during the callback that made the call.
	done func(Headers, []byte)
}

// unavailable is how Envoy tells a gRPC caller of its own failures.
func unavailable(message string) Headers {
	return Headers{{":status", "200"}, {"grpc-status", "14"}, {"grpc-message", message}}
}

func (s *RateLimitService) call(w *worker, c callout) {
	headers, body := unavailable("upstream connect error"), []byte(nil)
	if !s.Down {
		var err error
		headers = Headers{{":status", "200"}}
		if body, err = s.counters.Answer(w.clock.wall(), c.body); err != nil {
			headers = unavailable(err.Error())
		}
	}
	if s.Latency > c.timeout {
		headers, body = unavailable("upstream request timeout"), nil
	}
	w.clock.newTimer(func() { c.done(headers, body) }).Reset(min(s.Latency, c.timeout))
}

// remoteService is a real one, reached by HTTP/2 without TLS.
type remoteService struct {
	address   string
	transport *http.Transport
}

func newRemoteService(address string) *remoteService {
	s := &remoteService{address, &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second}}}
	s.transport.Protocols.SetUnencryptedHTTP2(true)
	return s
}

func (s *remoteService) call(w *worker, c callout) {
	go func() {
		headers, body, err := s.exchange(c)
		if err != nil {
			headers, body = unavailable(err.Error()), nil
		}
		w.clock.(*thread).do(func() { c.done(headers, body) })
	}()
}

func (s *remoteService) exchange(c callout) (Headers, []byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, c.headers.Get(":method"), "http://"+s.address+c.headers.Get(":path"), bytes.NewReader(c.body))
	if err != nil {
		return nil, nil, err
	}
	copyHeaders(request.Header, "", c.headers)
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, defaultBufferLimit))
	return Headers{{"grpc-message", response.Header.Get("grpc-message")}}, body, err
}

// answer is a callout's, while the module is being told of it.
type answer struct {
	headers Headers
	body    []byte
}

// httpCall takes every cluster for the rate limit service's.
func httpCall(v *vm, args []uint64) status {
	block, body, valid := v.keyAndValue(args[2:])
	if !valid {
		return invalidMemoryAccess
	}
	headers, service := sendable(parsePairs(block)), v.worker.process.service
	if service == nil || headers.Get(":path") == "" || headers.Get(":method") == "" || headers.Get(":authority") == "" {
		return badArgument
	}
	v.lastToken++
	token, root := v.lastToken, &v.effective.plugin.scope
	service(v.worker, callout{headers, slices.Clone(body), time.Duration(args[8]) * time.Millisecond, func(headers Headers, body []byte) {
		v.answer = answer{headers, body}
		v.stack[3], v.stack[4] = uint64(len(body)), 0
		v.call(onAnswer, root, int(token), len(headers))
		v.answer = answer{}
	}})
	return v.putWord(args[9], token)
}
