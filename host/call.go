package host

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Upstream plays the server. It is called once for each attempt, when the
// content-length has been reached or the request has ended. nil answers 200.
type Upstream func(*Received) Response

// Received is a request as the upstream saw it.
type Received struct {
	Method, Host, Path string
	Headers, Trailers  Headers
	Body               string
	// At is when the headers came, and CompleteAt when the upstream had the
	// whole request, both from the start of the call.
	At, CompleteAt time.Duration
	// Complete says that the upstream had the whole request, and so acted on it.
	Complete bool
	// Reset says that the proxy gave up the attempt before it was over.
	Reset bool

	length int // the content-length, or -1
	body   strings.Builder
}

// Call is the record of one exchange. It fills in as virtual time passes.
type Call struct {
	// Status, Headers, Body and Trailers are what the client has seen so far.
	Status            int
	Headers, Trailers Headers
	Body              string
	// Chunks are the pieces in which the body came.
	Chunks []Chunk
	// Upstream has the request as the upstream saw it, for each attempt.
	Upstream []*Received
	// HeadersAt and Took are the times from the start to the response's headers
	// and to the end.
	HeadersAt, Took time.Duration
	// Done says that the exchange is over, and Err why it ended badly.
	Done bool
	Err  error

	host     *Host
	stream   *Stream
	upstream Upstream
	start    time.Duration
	head     bool
	timeout  *Timer
	body     strings.Builder
}

// Chunk is a piece of a response's body, and its time from the start of the call.
type Chunk struct {
	Data string
	At   time.Duration
}

// The ways in which a call ends badly.
var (
	ErrReset   = errors.New("the proxy reset the stream")
	ErrAborted = errors.New("the client disconnected")
	ErrLength  = errors.New("the response's body does not match its content-length")
	ErrHung    = errors.New("the call had not ended after an hour of virtual time")
)

// Do makes a call and lets time pass until it is over.
func (h *Host) Do(r Request, upstream Upstream) *Call { return h.Start(r, upstream).Wait() }

// Start makes a call without letting time pass, so that many can be in flight.
func (h *Host) Start(r Request, upstream Upstream) *Call {
	c := &Call{host: h, upstream: upstream, start: h.Elapsed(), head: r.Method == "HEAD"}
	c.stream = h.Open(StreamConfig{Client: c.clientSees, Upstream: c.upstreamSees, HTTP2: r.HTTP2, Worker: r.Worker, Properties: r.Properties})
	s, err := r.script()
	if err != nil {
		c.end(err)
		return c
	}
	if r.Timeout > 0 {
		c.timeout = h.After(r.Timeout, c.Abort)
	}
	// As one task, so that no answer comes between frames that are sent together.
	h.clock.loop.post(taskFunc(func() { h.play(&s, c.send) }))
	return c
}

// Wait lets time pass until the call is over, or for an hour at most.
func (c *Call) Wait() *Call {
	if !c.host.RunUntil(func() bool { return c.Done }, time.Hour) {
		c.end(ErrHung)
		c.stream.Send(Frame{Reset: true})
	}
	return c
}

// Abort makes the client disconnect now.
func (c *Call) Abort() { c.send(Frame{Reset: true}) }

// Details is as in Stream.
func (c *Call) Details() string { return c.stream.Details() }

// FilterState is as in Stream.
func (c *Call) FilterState(key string) string { return c.stream.FilterState(key) }

func (c *Call) elapsed() time.Duration { return c.host.Elapsed() - c.start }

func (c *Call) send(f Frame) {
	if c.Done {
		return
	}
	if f.Reset {
		c.end(ErrAborted)
	}
	c.stream.Send(f)
}

func (c *Call) end(err error) {
	c.Done, c.Err, c.Took = true, err, c.elapsed()
	if c.timeout != nil {
		c.timeout.Stop()
	}
}

func (c *Call) clientSees(f Frame) {
	switch {
	case c.Done:
		return
	case f.Reset:
		c.end(fmt.Errorf("%w (%s)", ErrReset, c.Details()))
	case f.Headers != nil:
		c.Status, c.Headers, c.HeadersAt = f.Headers.number(":status"), withoutPseudo(f.Headers), c.elapsed()
	case len(f.Data) > 0:
		c.body.Write(f.Data)
		c.Body = c.body.String()
		c.Chunks = append(c.Chunks, Chunk{string(f.Data), c.elapsed()})
	}
	if f.End {
		c.Trailers = f.Trailers
		c.end(c.checkLength())
	}
}

func (c *Call) checkLength() error {
	if length := c.Headers.number("content-length"); length >= 0 && length != len(c.Body) && !c.head && c.Status != 304 {
		return fmt.Errorf("%w: it has %d bytes of %d", ErrLength, len(c.Body), length)
	}
	return nil
}

func withoutPseudo(h Headers) Headers {
	for len(h) > 0 && isPseudo(h[0][0]) {
		h = h[1:]
	}
	return slices.Clip(h)
}

func (c *Call) noteAttempt(h Headers) *Received {
	r := &Received{
		Method: h.Get(":method"), Host: h.Get(":authority"), Path: h.Get(":path"),
		Headers: withoutPseudo(h), At: c.elapsed(), length: h.number("content-length"),
	}
	c.Upstream = append(c.Upstream, r)
	return r
}

func (c *Call) upstreamSees(a *Attempt, f Frame) {
	if f.Headers != nil {
		c.noteAttempt(f.Headers)
	}
	r := c.Upstream[a.Number-1]
	r.body.Write(f.Data)
	r.Body, r.Reset = r.body.String(), f.Reset
	if f.Trailers != nil {
		r.Trailers = f.Trailers
	}
	if !r.Complete && (f.End || r.length >= 0 && len(r.Body) >= r.length) {
		r.Complete, r.CompleteAt = true, c.elapsed()
		c.answer(a, r)
	}
}

func (c *Call) answer(a *Attempt, r *Received) {
	var answer Response
	if c.upstream != nil {
		answer = c.upstream(r)
	}
	s := answer.script()
	if answer.Delay > 0 {
		c.host.After(answer.Delay, func() { c.host.play(&s, a.Send) })
	} else {
		c.host.play(&s, a.Send)
	}
}
