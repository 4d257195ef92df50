package host

import "slices"

// Frame is a part of a request or a response.
//
// One that is sent to the host may have several parts, which arrive in the
// order of the fields. One that comes from the host has a single part, or only
// End. Neither side may change a frame's slices afterwards; both may keep them.
type Frame struct {
	// Headers begin a message. A request needs :method, :path and :authority,
	// and a response needs :status.
	Headers Headers
	Data    []byte
	// Trailers end a message.
	Trailers Headers
	// End says that the message is complete.
	End bool
	// Reset says that the sender has abandoned the exchange.
	Reset bool
}

// StreamConfig describes one exchange. A callback may send frames, open streams
// and set timers; what it sends is delivered once the present event is over.
type StreamConfig struct {
	// Client is given the response, up to a frame with End or Reset.
	Client func(Frame)
	// Upstream is given the request, once for each attempt that the router makes.
	Upstream func(*Attempt, Frame)
	// HTTP2 makes both sides send DATA frames of up to 16 KiB, the last of which
	// carries the end. Over HTTP/1 the end is an empty body callback of its own.
	HTTP2 bool
	// Worker is the number of the worker, from 1. With 0, streams take turns.
	Worker int
	// Properties are added to the host's for this stream.
	Properties Properties
}

// Stream is one exchange as its client sees it.
type Stream struct {
	config  StreamConfig
	worker  *worker
	chain   *chain
	filters []filter
	room    [maxFilters]filter
	flows   [2]flow
	client  inlet
	router  router

	decoding    int         // how many request callbacks are running
	prepared    *localReply // waits for those callbacks to return
	headersSent bool
	done        bool

	bytesReceived, status, flags int
	details                      string
	filterState                  map[string]string
}

// Open begins an exchange. Nothing happens until the first Send.
func (h *Host) Open(c StreamConfig) *Stream { return h.worker(c.Worker).open(c) }

func (w *worker) open(c StreamConfig) *Stream {
	s := &Stream{config: c, worker: w}
	s.flows[request].stream, s.flows[request].dir = s, request
	s.flows[response].stream, s.flows[response].dir = s, response
	s.client.stream, s.client.http2 = s, c.HTTP2
	s.router.stream = s
	return s
}

// Send gives the host more of the request. Under back-pressure the frame waits,
// as it would in a socket. After the exchange is over, Send does nothing.
func (s *Stream) Send(f Frame) { s.client.send(f) }

// Details is Envoy's response code details: "via_upstream", or why the proxy
// answered or reset the stream itself.
func (s *Stream) Details() string { return s.details }

func (s *Stream) bufferLimit() int { return s.worker.process.config.BufferLimit }

// begin makes the filters, which Envoy does when the headers arrive.
func (s *Stream) begin() {
	s.chain = s.worker.chainForStream()
	s.chain.streams++
	failOpen := s.worker.process.serving || s.worker.process.config.OnFailure == FailOpen
	s.filters = s.room[:0]
	for _, p := range s.chain.plugins {
		if p.vm.failure != nil && failOpen {
			continue
		}
		place := len(s.filters)
		s.filters = append(s.filters, filter{scope: scope{plugin: p, filter: &s.room[place]}, stream: s, vm: p.vm, place: place})
	}
}

// unchecked reports whether a dead VM has left the stream without its filter.
func (s *Stream) unchecked() bool {
	return slices.ContainsFunc(s.chain.plugins, func(p *plugin) bool { return p.vm.failure != nil })
}

// enter and leave surround a filter's callback. Envoy keeps back a local reply
// until the request callback that caused it has returned.
func (s *Stream) enter(dir direction) {
	if dir == request {
		s.decoding++
	}
}

func (s *Stream) leave(dir direction) {
	if dir != request {
		return
	}
	s.decoding--
	if s.decoding == 0 && s.prepared != nil {
		reply := s.prepared
		s.prepared = nil
		s.reply(reply)
	}
}

func (s *Stream) emitHeaders(dir direction, end bool) {
	if dir == request {
		s.router.requestHeaders(end)
		return
	}
	s.headersSent = true
	s.toClient(Frame{Headers: s.flows[response].headers, End: end})
}

func (s *Stream) emitData(dir direction, chunk *buffer, end bool) {
	if dir == request {
		s.router.requestData(chunk, end)
		return
	}
	data := chunk.data
	chunk.data = nil
	if len(data) > 0 || end {
		s.toClient(Frame{Data: data, End: end})
	}
}

func (s *Stream) emitTrailers(dir direction) {
	if dir == request {
		s.router.requestTrailers()
		return
	}
	s.toClient(Frame{Trailers: s.flows[response].trailers, End: true})
}

func (s *Stream) toClient(f Frame) {
	if s.config.Client != nil {
		s.config.Client(f)
	}
	if f.End || f.Reset {
		s.finish()
	}
}

// readAgain lifts back-pressure.
func (s *Stream) readAgain(dir direction) {
	if dir == request {
		s.worker.loop.post(&s.client)
	} else if a := s.router.current; a != nil {
		s.worker.loop.post(&a.inlet)
	}
}

func (s *Stream) reset(details string) {
	s.details = details
	s.toClient(Frame{Reset: true})
}

// clientLeft ends a stream that its client has abandoned.
func (s *Stream) clientLeft() {
	s.details = "downstream_remote_disconnect"
	s.flags |= downstreamConnectionTermination
	s.finish()
}

func (s *Stream) finish() {
	if s.done {
		return
	}
	s.done, s.flows[request].aborted, s.flows[response].aborted = true, true, true
	s.router.abandon()
	for i := range s.filters {
		s.filters[i].log()
	}
	for i := range s.filters {
		s.filters[i].destroy()
	}
	if s.chain != nil {
		s.chain.streamEnded()
	}
}
