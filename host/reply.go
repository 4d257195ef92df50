package host

import (
	"fmt"
	"strconv"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// localReply is a response that the proxy or a filter makes.
type localReply struct {
	status     int
	headers    Headers
	body       []byte
	details    string
	grpcStatus int
}

const noGRPCStatus = -1

func plainReply(status int, body, details string) *localReply {
	return &localReply{status: status, body: []byte(body), details: details, grpcStatus: noGRPCStatus}
}

// reply goes through every filter's response callbacks if no response has
// begun, straight out if the client has seen none of it, and otherwise can only
// reset the stream.
func (s *Stream) reply(r *localReply) {
	if s.done || s.prepared != nil {
		return
	}
	out := &s.flows[response]
	s.flows[request].aborted, s.details = true, r.details
	s.router.abandon()
	switch {
	case s.headersSent:
		s.reset(r.details)
		return
	case out.headers == nil && s.decoding > 0:
		s.prepared = r
		return
	}
	headers, body := r.message(s.flows[request].headers)
	s.status = headers.number(":status")
	if out.headers == nil {
		out.receiveHeaders(headers, len(body) == 0)
		if len(body) > 0 {
			out.receiveData(body, true)
		}
		return
	}
	out.aborted, out.headers = true, headers
	s.emitHeaders(response, len(body) == 0)
	if len(body) > 0 {
		s.toClient(Frame{Data: body, End: true})
	}
}

func (r *localReply) message(requestHeaders Headers) (Headers, []byte) {
	headers := append(Headers{{":status", strconv.Itoa(r.status)}}, r.headers...).received()
	headers.remove("content-length")
	switch {
	case wire.IsGRPC(wire.Headers(requestHeaders)):
		return r.asGRPC(headers), nil
	case len(r.body) == 0:
		headers.remove("content-type")
		return headers, nil
	}
	headers.add("content-length", strconv.Itoa(len(r.body)))
	if headers.index("content-type") < 0 {
		headers.add("content-type", "text/plain")
	}
	if requestHeaders.Get(":method") == "HEAD" {
		return headers, nil
	}
	return headers, r.body
}

var grpcStatuses = map[int]int{400: 13, 401: 16, 403: 7, 404: 12, 429: 14, 502: 14, 503: 14, 504: 14}

func (r *localReply) asGRPC(headers Headers) Headers {
	const unknown, lastKnown = 2, 16
	code := r.grpcStatus
	if code < 0 || code > lastKnown {
		code = grpcStatuses[r.status]
		if code == 0 {
			code = unknown
		}
	}
	headers.set(":status", "200")
	headers.set("content-type", "application/grpc")
	headers.set("grpc-status", strconv.Itoa(code))
	var message []byte
	for _, c := range r.body {
		if c < ' ' || c >= '~' || c == '%' {
			message = fmt.Appendf(message, "%%%02X", c)
		} else {
			message = append(message, c)
		}
	}
	if len(message) > 0 {
		headers.set("grpc-message", string(message))
	}
	return headers
}
