package traffic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// patience bounds an exchange or a session, even on a busy machine.
const patience = 2 * time.Minute

// Result is what the two ends saw of an exchange.
type Result struct {
	Status int
	Header http.Header
	Body   string
	// Broken is why the client did not get a whole response. Hung means that it gave up waiting.
	Broken error
	Hung   bool
	// Arrived means that the upstream had a whole request, and Altered that it was not the client's.
	Arrived, Altered bool
}

// Local reports whether the filter refused the call.
func (r *Result) Local() bool { return isLocal(r.Header) }

func isLocal(header http.Header) bool { return header.Get("x-llmlimit-source") == "local" }

// Fault says what no proxy may do to the exchange, whatever its limits.
func (r *Result) Fault(e *Exchange) error {
	switch {
	case r.Hung:
		return errors.New("it hung")
	case r.Altered:
		return errors.New("the upstream got another body")
	case r.Local() && (r.Arrived || e.Model == ""):
		return errors.New("it was refused, but reached the upstream or was not for an LLM")
	case r.Local() || e.Ending == LeavesInRequest && !r.Arrived:
		return nil
	case e.Ending != Whole && (r.Broken != nil || r.Status == http.StatusBadGateway || r.Status == http.StatusServiceUnavailable):
		return nil
	case e.Ending != Whole:
		return fmt.Errorf("it was broken off, but ended in a whole %d", r.Status)
	case r.Broken != nil:
		return fmt.Errorf("it broke after status %d and %d bytes; arrived: %t: %w", r.Status, len(r.Body), r.Arrived, r.Broken)
	case !r.Arrived || r.Status != e.Status || r.Body != e.Answer.Body:
		return fmt.Errorf("got status %d, %v and %d bytes %.200q; arrived: %t", r.Status, r.Header, len(r.Body), r.Body, r.Arrived)
	}
	return nil
}

// Sockets plays exchanges through real proxies, of which it must be the upstream.
type Sockets struct {
	// plays holds those in progress, by number.
	plays sync.Map
}

type play struct {
	*Exchange
	leave func()

	mu               sync.Mutex
	arrived, altered bool
}

// Play makes the exchange's call.
func (s *Sockets) Play(ctx context.Context, client *rig.Client, e *Exchange) *Result {
	ctx, leave := context.WithTimeout(ctx, patience)
	defer leave()
	p := &play{Exchange: e, leave: leave}
	s.plays.Store(e.Number, p)
	defer s.plays.Delete(e.Number)

	r := &Result{}
	response, err := p.send(ctx, client)
	if err == nil {
		defer response.Body.Close()
		r.Status, r.Header = response.StatusCode, response.Header
		r.Body, err = p.read(response)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Broken, r.Hung, r.Arrived, r.Altered = err, errors.Is(ctx.Err(), context.DeadlineExceeded), p.arrived, p.altered
	return r
}

var errLeft = errors.New("the client has left")

func (p *play) send(ctx context.Context, client *rig.Client) (*http.Response, error) {
	m := &p.Request
	request := rig.Request{Host: p.Host, Path: p.Path, Header: m.Header, HTTP2: p.HTTP2, Chunked: m.Chunked, Body: m.Body}
	if m.Trailers && p.HTTP2 { // Envoy drops those of HTTP/1
		request.Trailer = rig.Header{"x-last": "yes"}
	}
	body := &slowBody{pieces: m.pieces(p.Ending == LeavesInRequest), gap: m.Gap, end: io.EOF}
	if p.Ending == LeavesInRequest {
		body.end = errLeft
	}
	return client.Open(ctx, request, body)
}

func (p *play) read(response *http.Response) (string, error) {
	if p.Ending == LeavesInAnswer && response.StatusCode == http.StatusOK {
		_, _ = io.CopyN(io.Discard, response.Body, int64(len(p.Answer.Body)/2))
		return "", errLeft
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && p.GRPC && response.Trailer.Get("grpc-status") != "0" { // gRPC fails with a 200
		err = fmt.Errorf("the gRPC call failed: %v %v", response.Header, response.Trailer)
	}
	return string(body), err
}

type slowBody struct {
	pieces []string
	rest   string
	gap    time.Duration
	end    error
}

func (b *slowBody) Read(p []byte) (int, error) {
	if b.rest == "" {
		if len(b.pieces) == 0 {
			return 0, b.end
		}
		time.Sleep(b.gap)
		b.rest, b.pieces = b.pieces[0], b.pieces[1:]
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

func (s *Sockets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.Atoi(r.Header.Get(numberHeader))
	found, playing := s.plays.Load(number)
	body, err := io.ReadAll(r.Body)
	if !playing || err != nil {
		panic(http.ErrAbortHandler)
	}
	p, _ := found.(*play)
	p.mu.Lock()
	p.arrived, p.altered = true, p.altered || string(body) != p.Request.Body
	p.mu.Unlock()
	switch p.Ending {
	case LeavesBeforeAnswer:
		p.leave()
		<-r.Context().Done()
	case ResetBeforeAnswer:
		panic(http.ErrAbortHandler)
	default:
		p.answer(w, r)
	}
}

func (p *play) answer(w http.ResponseWriter, r *http.Request) {
	m, half := &p.Answer, p.Ending != Whole
	for name, value := range m.Header {
		w.Header().Set(name, value)
	}
	if !m.Chunked {
		w.Header().Set("content-length", strconv.Itoa(len(m.Body)))
	}
	w.WriteHeader(p.Status)
	flush := http.NewResponseController(w).Flush
	for _, piece := range m.pieces(half) {
		if m.Pieces > 1 {
			_ = flush()
			time.Sleep(m.Gap)
		}
		_, _ = io.WriteString(w, piece)
	}
	if half || m.Chunked {
		_ = flush()
	}
	switch {
	case p.Ending == LeavesInAnswer:
		<-r.Context().Done()
	case half:
		panic(http.ErrAbortHandler)
	case p.GRPC:
		w.Header().Set(http.TrailerPrefix+"grpc-status", "0")
	case m.Trailers:
		w.Header().Set(http.TrailerPrefix+"x-last", "yes")
	}
}
