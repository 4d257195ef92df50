package host

import (
	"slices"
	"strconv"
)

const (
	// failoverHeader is the filter's request to send a call through it again.
	failoverHeader = "x-llmlimit-failover"
	// attemptHeader tells the filter that the proxy would do so, and counts the tries from 1.
	attemptHeader = "x-envoy-attempt-count"
)

const (
	// MaxFailovers is how often a Proxy sends one call through the filter again.
	MaxFailovers = 3
	// MaxFailoverBody is the largest request body, in bytes, that a Proxy keeps for that.
	MaxFailoverBody = 8 << 20
)

// original is a request as its client has sent it so far. The zero value cannot be sent again.
type original struct {
	request Frame
	tries   int
}

func (o *original) kept() bool { return o.request.Headers != nil }

func (o *original) forget() { o.request = Frame{} }

// add keeps the next part of the body, or else gives up on the whole.
func (o *original) add(f Frame) {
	if !o.kept() || len(o.request.Data)+len(f.Data) > MaxFailoverBody {
		o.forget()
		return
	}
	o.request.Data, o.request.Trailers, o.request.End = append(o.request.Data, f.Data...), f.Trailers, f.End
}

// nextTry returns all that has come. The rest of the body, if any, follows as it arrives.
func (o *original) nextTry() Frame {
	f := o.request
	f.Headers, f.Data = slices.Clone(f.Headers), slices.Clip(f.Data)
	f.Headers.remove(attemptHeader)
	o.tries++
	if o.tries > MaxFailovers || f.Headers.number("content-length") > MaxFailoverBody {
		o.forget()
	} else {
		f.Headers.add(attemptHeader, strconv.Itoa(o.tries))
	}
	return f
}

// begin sends the request's headers to the filter. Only under pools is the request kept.
func (x *exchange) begin(first Frame) {
	if len(x.thread.worker.current().upstreams) > 0 {
		x.original.request = first
		first = x.original.nextTry()
	}
	x.open(first)
}

// open gives the exchange a new stream, which is deaf to the client once it has been failed over.
func (x *exchange) open(first Frame) {
	failedOver := false
	toClient := func(f Frame) {
		if f.Headers != nil && x.original.kept() && f.Headers.Get(failoverHeader) == "true" {
			failedOver = true
			x.thread.loop.post(taskFunc(x.failOver))
		}
		if !failedOver {
			x.passOn(f)
		}
	}
	x.stream, x.toUpstream = x.thread.worker.open(StreamConfig{Client: toClient, Upstream: x.forward, HTTP2: x.http2, Properties: x.properties}), nil
	x.stream.client.onDrained = x.changed.Broadcast
	x.stream.Send(first)
}

func (x *exchange) failOver() {
	if !x.stream.done {
		x.stream.clientLeft()
	}
	x.open(x.original.nextTry())
	x.changed.Broadcast() // the upload may be waiting on the old stream
}

// passOn gives the client a part of the response, after which no other can take its place.
func (x *exchange) passOn(f Frame) {
	x.original.forget()
	if f.Headers.index(failoverHeader) >= 0 {
		f.Headers = slices.Clone(f.Headers)
		f.Headers.remove(failoverHeader)
	}
	x.toClient.put(f)
}
