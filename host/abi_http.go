package host

import (
	"fmt"
	"slices"
	"strings"
)

// The ABI's header map types.
const (
	requestHeadersMap = iota
	requestTrailersMap
	responseHeadersMap
	responseTrailersMap
	answerHeadersMap = 6
	lastMapType      = 7
)

type access bool

const reading, writing access = false, true

// headerMap returns nil if the effective context cannot use the map now.
func (v *vm) headerMap(kind uint64, a access) *Headers {
	if kind == answerHeadersMap && a == reading {
		return &v.answer.headers
	}
	f := v.effective.filter
	if f == nil || kind > responseTrailersMap {
		return nil
	}
	dir := direction(kind / 2)
	flow, view := &f.stream.flows[dir], &f.views[dir]
	headers, visible := &flow.headers, view.headers
	if kind%2 == 1 {
		headers, visible = &flow.trailers, view.trailers
	}
	if visible || a == reading && f.logging && *headers != nil && kind != requestTrailersMap {
		return headers
	}
	return nil
}

func getHeaderPairs(v *vm, args []uint64) status {
	if args[0] > lastMapType {
		return badArgument
	}
	v.scratch = v.scratch[:0]
	if h := v.headerMap(args[0], reading); h != nil && len(*h) > 0 {
		v.scratch = h.appendPairs(v.scratch)
	}
	return v.give(v.scratch, args[1], args[2])
}

func setHeaderPairs(v *vm, args []uint64) status {
	block, valid := v.bytes(args[1], args[2])
	if !valid {
		return invalidMemoryAccess
	}
	h := v.headerMap(args[0], writing)
	if h == nil {
		return badArgument
	}
	*h = sendable(parsePairs(block)).received()
	return ok
}

func getHeaderValue(v *vm, args []uint64) status {
	name, valid := v.bytes(args[1], args[2])
	if !valid {
		return invalidMemoryAccess
	}
	h := v.headerMap(args[0], reading)
	if f := v.effective.filter; h == nil && f != nil && f.logging {
		return notFound
	}
	if h == nil {
		return badArgument
	}
	i := h.index(v.headerName(name))
	if i < 0 {
		return notFound
	}
	return v.giveString((*h)[i][1], args[3], args[4])
}

// editHeader makes a host function of a way to put a value in a map.
func editHeader(edit func(h *Headers, name, value string)) func(*vm, []uint64) status {
	return func(v *vm, args []uint64) status {
		name, value, valid := v.keyAndValue(args[1:])
		if !valid {
			return invalidMemoryAccess
		}
		h := v.headerMap(args[0], writing)
		if h == nil {
			return badArgument
		}
		pair := sendable(Headers{{v.headerName(name), string(value)}})[0]
		edit(h, pair[0], pair[1])
		return ok
	}
}

func removeHeader(v *vm, args []uint64) status {
	name, valid := v.bytes(args[1], args[2])
	if !valid {
		return invalidMemoryAccess
	}
	h := v.headerMap(args[0], writing)
	if h == nil {
		return badArgument
	}
	h.remove(v.headerName(name))
	return ok
}

// headerName spares an allocation for each of the few names that a filter uses.
func (v *vm) headerName(name []byte) string {
	const maxNames = 256
	lower, known := v.names[string(name)]
	if !known {
		lower = strings.ToLower(string(name))
		if len(v.names) < maxNames {
			v.names[string(name)] = lower
		}
	}
	return lower
}

// sendable traps on a line break or NUL. Envoy accepts the edit and breaks the
// stream later, which would be harder to trace.
func sendable(h Headers) Headers {
	for _, pair := range h {
		if pair[0] == "" || strings.ContainsAny(pair[0], "\r\n\x00 ") || strings.ContainsAny(pair[1], "\r\n\x00") {
			panic(fmt.Errorf("the header %q has a character that HTTP forbids", pair[0]))
		}
	}
	return h
}

// The ABI's buffer types, besides the two bodies, which are as direction.
const (
	answerBuffer              = 4
	pluginConfigurationBuffer = 7
	lastBufferType            = 8
)

// body returns nil if the effective context cannot use the buffer now.
func (v *vm) body(kind uint64) *buffer {
	if f := v.effective.filter; f != nil && kind <= uint64(response) {
		return f.body(direction(kind))
	}
	return nil
}

// getBufferBytes gives a body that is out of reach as empty, not as an error.
func getBufferBytes(v *vm, args []uint64) status {
	kind, start, length := args[0], args[1], args[2]
	var data []byte
	switch b := v.body(kind); {
	case kind > lastBufferType:
		return badArgument
	case kind == pluginConfigurationBuffer && v.effective.plugin.configuration != nil:
		data = v.effective.plugin.configuration
	case kind == answerBuffer:
		data = v.answer.body
	case b != nil:
		data = b.data
	case kind > uint64(response):
		return notFound
	}
	size := uint64(len(data))
	return v.give(data[min(start, size):min(start+length, size)], args[3], args[4])
}

// setBufferBytes replaces a prefix, prepends or appends. It writes to a new
// slice, as the old one may belong to whoever sent or received it.
func setBufferBytes(v *vm, args []uint64) status {
	kind, start, length := args[0], args[1], args[2]
	data, valid := v.bytes(args[3], args[4])
	b := v.body(kind)
	switch {
	case b == nil:
		return badArgument
	case !valid:
		return invalidMemoryAccess
	case start == 0:
		b.data = slices.Concat(data, b.data[min(length, uint64(len(b.data))):])
	case start >= uint64(len(b.data)):
		b.data = slices.Concat(b.data, data)
	default:
		return badArgument
	}
	return ok
}

func continueStream(v *vm, args []uint64) status {
	if args[0] > uint64(response) {
		return badArgument
	}
	if f := v.effective.filter; f != nil {
		v.deferred = append(v.deferred, action{filter: f, kind: resumeAction, dir: direction(args[0])})
		// Envoy drops these whichever direction is resumed.
		view := &f.views[request]
		view.headers, view.trailers, view.chunk = false, false, nil
	}
	return ok
}

func closeStream(v *vm, args []uint64) status {
	if args[0] > uint64(response) {
		return badArgument
	}
	if f := v.effective.filter; f != nil {
		v.deferred = append(v.deferred, action{filter: f, kind: resetAction})
	}
	return ok
}

func sendLocalResponse(v *vm, args []uint64) status {
	details, body, valid := v.keyAndValue(args[1:])
	block, blockValid := v.bytes(args[5], args[6])
	if !valid || !blockValid {
		return invalidMemoryAccess
	}
	if f := v.effective.filter; f != nil {
		v.deferred = append(v.deferred, action{filter: f, kind: replyAction, reply: &localReply{
			status:     int(args[0]),
			headers:    sendable(parsePairs(block)),
			body:       slices.Clone(body),
			details:    strings.ReplaceAll(string(details), " ", "_"),
			grpcStatus: int(int32(args[7])),
		}})
	}
	v.replied = true
	return ok
}
