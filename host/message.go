package host

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Request is what a client sends, and how.
type Request struct {
	// Method is POST by default if there is a body, and otherwise GET.
	Method string
	// URL is absolute, or a path on localhost. It is sent exactly as written.
	URL      string
	Headers  Headers
	Body     string
	Trailers Headers

	// Chunks follow Body, each in a frame of its own. See Split.
	Chunks []string
	// Gap is the time before each piece of the body.
	Gap time.Duration
	// Chunked leaves out the content-length that is otherwise added.
	Chunked bool
	// Abort makes the client disconnect where the request would have ended.
	Abort bool
	// Timeout, unless 0, makes the client disconnect after this long.
	Timeout time.Duration

	// HTTP2, Worker and Properties are as in StreamConfig.
	HTTP2      bool
	Worker     int
	Properties Properties
}

// Response is what an upstream answers, and how.
type Response struct {
	// Status is 200 by default.
	Status   int
	Headers  Headers
	Body     string
	Trailers Headers

	// Delay is the time before the headers.
	Delay time.Duration
	// Chunks, Gap and Chunked are as in Request.
	Chunks  []string
	Gap     time.Duration
	Chunked bool
	// Abort makes the upstream disconnect where the response would have ended,
	// or before its headers if it has neither a Status nor a body.
	Abort bool
}

// Split cuts a body into chunks of size bytes, or of 1 if size is less.
func Split(body string, size int) []string {
	var chunks []string
	for size = max(size, 1); len(body) > size; body = body[size:] {
		chunks = append(chunks, body[:size])
	}
	return append(chunks, body)
}

// script is a message as a series of frames.
type script struct {
	headers, trailers Headers
	pieces            []string
	gap               time.Duration
	abort             bool
}

func piecesOf(body string, chunks []string) []string {
	return slices.DeleteFunc(append([]string{body}, chunks...), func(piece string) bool { return piece == "" })
}

func (r *Request) script() (script, error) {
	s := script{trailers: r.Trailers, pieces: piecesOf(r.Body, r.Chunks), gap: r.Gap, abort: r.Abort}
	scheme, authority, path := "http", "localhost", cmp.Or(r.URL, "/")
	if !strings.HasPrefix(path, "/") {
		var rest string
		var absolute bool
		scheme, rest, absolute = strings.Cut(r.URL, "://")
		if !absolute {
			return s, errors.New("a request's URL must be absolute or begin with a slash")
		}
		cut := strings.IndexAny(rest+"/", "/?")
		authority, path = rest[:cut], "/"+strings.TrimPrefix(rest[cut:], "/")
	}
	method := "GET"
	if len(s.pieces) > 0 {
		method = "POST"
	}
	s.headers = Headers{{":authority", authority}, {":path", path}, {":method", cmp.Or(r.Method, method)}, {":scheme", scheme}}
	s.addHeaders(r.Headers, r.Chunked)
	return s, r.Properties.check()
}

func (r *Response) script() script {
	s := script{trailers: r.Trailers, pieces: piecesOf(r.Body, r.Chunks), gap: r.Gap, abort: r.Abort}
	if r.Abort && r.Status == 0 && len(s.pieces) == 0 {
		return s
	}
	s.headers = Headers{{":status", strconv.Itoa(cmp.Or(r.Status, 200))}}
	s.addHeaders(r.Headers, r.Chunked)
	return s
}

// addHeaders lets given pseudo-headers and host replace those already there.
func (s *script) addHeaders(given Headers, chunked bool) {
	s.headers = slices.Grow(s.headers, len(given)+1)
	for _, pair := range given {
		switch name := strings.ToLower(pair[0]); {
		case name == "host":
			s.headers.set(":authority", pair[1])
		case isPseudo(name):
			s.headers.set(name, pair[1])
		default:
			s.headers = append(s.headers, [2]string{name, pair[1]})
		}
	}
	size := 0
	for _, piece := range s.pieces {
		size += len(piece)
	}
	if size > 0 && !chunked && !s.abort && s.trailers == nil && s.headers.index("content-length") < 0 {
		s.headers = append(s.headers, [2]string{"content-length", strconv.Itoa(size)})
	}
}

// next takes the first frame that has not been sent, and says if it is the last.
func (s *script) next() (f Frame, last bool) {
	if s.headers != nil {
		f.Headers, s.headers = s.headers, nil
	} else if len(s.pieces) > 0 {
		f.Data, s.pieces = []byte(s.pieces[0]), s.pieces[1:]
	}
	last = len(s.pieces) == 0
	if last && s.abort {
		f.Reset = true
	} else if last {
		f.Trailers, f.End = s.trailers, true
	}
	return f, last
}

// play sends the frames of s, with its gap between them.
func (h *Host) play(s *script, send func(Frame)) {
	for {
		frame, last := s.next()
		send(frame)
		if last {
			return
		}
		if s.gap > 0 {
			h.After(s.gap, func() { h.play(s, send) })
			return
		}
	}
}
