package host

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// exchange joins a Stream to real connections. One goroutine reads each body and
// one writes it. The thread's mutex guards all that they share.
type exchange struct {
	proxy      *Proxy
	thread     *thread
	ctx        context.Context
	http2      bool
	properties Properties
	changed    sync.Cond

	stream   *Stream // a failover replaces it
	original original

	toClient   pipe
	toUpstream *pipe              // the present attempt's
	endAttempt context.CancelFunc // the present attempt's
	upgraded   bool               // the upstream has switched protocols

	uploaded   atomic.Bool               // the request has been read to its end
	drainUntil atomic.Pointer[time.Time] // set if the response is over before that
}

// ServeHTTP passes one call through the filter to the upstream.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect || r.RequestURI == "*" {
		http.Error(w, "llmlimit is a reverse proxy: give its address to the client as the API's base URL", http.StatusMethodNotAllowed)
		return
	}
	if !p.serveOwnPath(w, r) {
		p.relay(w, r, nil)
	}
}

func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, properties Properties) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	x := &exchange{proxy: p, thread: p.threads[p.turn.Add(1)%uint64(len(p.threads))], ctx: ctx, http2: r.ProtoMajor == 2, properties: properties}
	x.changed.L, x.toClient.changed = &x.thread.mu, &x.changed

	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // HTTP/2 always is
	bodiless := r.ContentLength == 0 && len(r.Trailer) == 0
	x.uploaded.Store(bodiless)
	first := Frame{Headers: p.requestHeaders(r), End: bodiless && !asksUpgrade(r)}
	x.thread.do(func() { x.begin(first) })
	var uploading sync.WaitGroup
	if !bodiless {
		uploading.Go(func() { x.upload(r, control) })
	}
	stop := context.AfterFunc(ctx, x.leave)
	whole := x.respond(w, r, control)
	stop()
	x.leave()
	x.endUpload(r, control, whole)
	uploading.Wait() // net/http forbids a read after the handler has returned
	if !whole {
		panic(http.ErrAbortHandler) // net/http's way to reset the stream
	}
}

// leave ends the stream for a client that has gone, however much is unread.
func (x *exchange) leave() {
	x.thread.do(func() {
		if !x.stream.done {
			x.stream.clientLeft()
		}
		x.toClient.shut()
	})
}

// feed gives the stream a frame, and then waits until there is room for another
// in the stream and in the pipe beyond it. It reports whether one is wanted.
func (x *exchange) feed(in *inlet, f Frame, beyond func() *pipe) bool {
	x.thread.do(func() { in.send(f) })
	return !f.End && !f.Reset && x.awaitRoom(in, beyond)
}

func (x *exchange) awaitRoom(in *inlet, beyond func() *pipe) bool {
	x.thread.mu.Lock()
	defer x.thread.mu.Unlock()
	for in.open() && (len(in.waiting) > 0 || beyond().full()) {
		x.changed.Wait()
	}
	return in.open()
}

// feedRequest is feed for whichever stream has the request by now.
func (x *exchange) feedRequest(f Frame) {
	var in *inlet
	x.thread.do(func() {
		x.original.add(f)
		in = &x.stream.client
		in.send(f)
	})
	if !f.End && !f.Reset {
		x.awaitRoom(in, func() *pipe { return x.toUpstream })
	}
}

// Many clients send the whole request before they read, and would see a broken
// pipe in place of an early refusal. So the rest is read and dropped, unless it
// pauses for drainPause or outlasts drainTime.
const (
	drainPause = time.Second
	drainTime  = 30 * time.Second
)

func (x *exchange) upload(r *http.Request, control *http.ResponseController) {
	readFrames(r.Body, &r.Trailer, func(f Frame) bool {
		x.uploaded.Store(f.End)
		if f.Reset {
			x.leave()
		}
		x.feedRequest(f)
		until := x.drainUntil.Load()
		if until == nil || f.End {
			return true
		}
		return time.Now().Before(*until) && control.SetReadDeadline(time.Now().Add(drainPause)) == nil
	})
}

// endUpload makes upload return, once the response is over.
func (x *exchange) endUpload(r *http.Request, control *http.ResponseController, answered bool) {
	switch now := time.Now(); {
	case x.uploaded.Load():
	case r.ProtoMajor == 2: // where a client that is told to stop still reads the response
		_ = r.Body.Close()
	case answered:
		_ = control.Flush()
		x.drainUntil.Store(new(now.Add(drainTime)))
		_ = control.SetReadDeadline(now.Add(drainPause))
	default:
		x.drainUntil.Store(&now)
		_ = control.SetReadDeadline(now)
	}
}

// respond writes the response as it comes, and reports whether it was whole.
func (x *exchange) respond(w http.ResponseWriter, r *http.Request, control *http.ResponseController) bool {
	for started := false; ; started = true {
		f, more := x.toClient.take()
		switch status := f.Headers.number(":status"); {
		case f.Reset:
			if started {
				_ = control.Flush()
			}
			return false
		case status == http.StatusSwitchingProtocols && x.upgraded:
			return x.relayClient(f.Headers, control)
		case f.Headers != nil && (status < 200 || status > 999):
			x.proxy.log(Log{Warn, fmt.Sprintf("cannot pass on a response with the status %d", status)})
			http.Error(w, "the response had no valid status", http.StatusBadGateway)
			return true
		case f.Headers != nil:
			copyHeaders(w.Header(), "", f.Headers)
			suppress(w.Header(), "Date", "Content-Type")
			if r.ProtoMajor == 1 && !x.uploaded.Load() {
				w.Header().Set("Connection", "close") // the rest may never be read
			}
			w.WriteHeader(status)
		case f.Trailers != nil:
			copyHeaders(w.Header(), http.TrailerPrefix, f.Trailers)
		case len(f.Data) > 0:
			if _, err := w.Write(f.Data); err != nil {
				return false
			}
		}
		// Trailers need a flush too, or net/http would add a content-length.
		if (f.Trailers != nil || !more && !f.End) && control.Flush() != nil {
			return false
		}
		if f.End {
			return true
		}
	}
}
