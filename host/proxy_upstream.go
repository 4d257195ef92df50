package host

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// forward is the stream's Upstream callback, so it must not wait.
func (x *exchange) forward(a *Attempt, f Frame) {
	switch {
	case f.Reset:
		x.endAttempt()
		x.toUpstream.shut()
	case f.Headers != nil:
		x.startAttempt(a, f)
	default:
		x.toUpstream.put(f)
	}
}

func (x *exchange) startAttempt(a *Attempt, f Frame) {
	var ctx context.Context
	ctx, x.endAttempt = context.WithCancel(x.ctx)
	x.toUpstream = &pipe{changed: &x.changed}
	a.inlet.onDrained = x.changed.Broadcast
	to, refusal := x.destination(f.Headers)
	if refusal != nil {
		stream := x.stream
		x.thread.loop.post(taskFunc(func() { stream.reply(refusal) }))
		return
	}
	var body *pipe
	if !f.End && f.Headers.Get("upgrade") == "" {
		body = x.toUpstream
	}
	r := outgoing(to, f.Headers, body)
	if f.Headers.Get(upstreamHeader) == "" {
		x.original.forget() // only a pool fails over
	} else {
		r.Host = to.authority // the filter's may be a name for Envoy's routes
	}
	r.Header.Del(upstreamHeader)
	if x.original.tries > 0 {
		r.Header.Del(attemptHeader)
	}
	go x.attempt(a, to, r.WithContext(ctx))
}

// outgoing always addresses the destination, whatever a filter has made of :authority.
func outgoing(to destination, h Headers, body *pipe) *http.Request {
	r := &http.Request{Method: h.Get(":method"), URL: to.target(h.Get(":path")), Host: h.Get(":authority"), Header: http.Header{}}
	copyHeaders(r.Header, "", h)
	suppress(r.Header, "User-Agent")
	if body != nil {
		r.Trailer = http.Header{}
		for _, name := range tokens(r.Header, "Trailer") {
			r.Trailer[http.CanonicalHeaderKey(name)] = nil
		}
		r.Body, r.ContentLength = &pipeReader{pipe: body, trailers: r.Trailer}, int64(h.number("content-length"))
	}
	delete(r.Header, "Trailer") // net/http writes it from r.Trailer
	return r
}

// target keeps a path's exact spelling, which a signature may cover.
func (d destination) target(pathAndQuery string) *url.URL {
	path, query, asked := strings.Cut(pathAndQuery, "?")
	u := &url.URL{Scheme: d.scheme, Host: d.authority, RawPath: path, RawQuery: query, ForceQuery: asked}
	u.Path, _ = url.PathUnescape(path)
	if u.EscapedPath() != path && !strings.HasPrefix(path, "//") {
		u.Opaque = path
	}
	return u
}

// attempt makes one call upstream, and feeds its response to the stream.
func (x *exchange) attempt(a *Attempt, to destination, r *http.Request) {
	send := func(f Frame) bool { return x.feed(&a.inlet, f, func() *pipe { return &x.toClient }) }
	if r.Body != nil { // or net/http could wait for ever on a request that is never finished
		defer func() { _ = r.Body.Close() }()
	}
	upgrading := r.Header.Get("Upgrade") != ""
	response, err := x.proxy.transports.choose(to, r).RoundTrip(r)
	if err != nil {
		x.failed(r.Context(), a, to, err)
		return
	}
	defer func() { _ = response.Body.Close() }()
	headers := appendHeaders(Headers{{":status", strconv.Itoa(response.StatusCode)}}, response.Header)
	if conn, switched := response.Body.(io.ReadWriteCloser); switched && upgrading {
		x.relayUpstream(r.Context(), conn, appendUpgrade(headers, response.Header), send)
		return
	}
	bodiless := (response.ContentLength == 0 || r.Method == http.MethodHead) && len(response.Trailer) == 0
	if !send(Frame{Headers: announceTrailers(headers, response.Trailer), End: bodiless}) {
		return
	}
	readFrames(response.Body, &response.Trailer, func(f Frame) bool {
		if f.Reset && r.Context().Err() != nil {
			return false // the client has gone, or the router has given the attempt up
		}
		if f.Reset {
			x.proxy.log(Log{Warn, to.authority + " broke off a response"})
		}
		return send(f)
	})
}

func (x *exchange) failed(ctx context.Context, a *Attempt, to destination, err error) {
	x.thread.do(func() {
		if ctx.Err() != nil {
			return // the client has gone, or the router has given the attempt up
		}
		a.unreachable = whyUnreachable(err)
		if a.unreachable != "" {
			x.proxy.log(Log{Warn, "cannot reach " + to.authority + ": " + a.unreachable})
		} else {
			x.proxy.log(Log{Warn, to.authority + " closed the connection, or did not answer in HTTP"})
		}
		a.Send(Frame{Reset: true})
	})
}

// whyUnreachable describes only failures that come before the request is sent.
// The text of a later one may quote the upstream, which may quote the request.
func whyUnreachable(err error) string {
	if dial, is := errors.AsType[*net.OpError](err); is && (dial.Op == "dial" || dial.Op == "proxyconnect" || dial.Op == "remote error") {
		return dial.Error()
	}
	if untrusted, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return untrusted.Error()
	}
	if _, is := errors.AsType[tls.RecordHeaderError](err); is {
		return "it does not speak TLS; should its URL begin with http://?"
	}
	return ""
}
