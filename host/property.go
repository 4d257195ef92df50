package host

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Properties are Envoy's attributes by their dotted names, such as
// "xds.route_name" or "connection.uri_san_peer_certificate". A value is a
// string, an int or a bool.
//
// They take the place of those that the host works out: request.size,
// total_size, method, host, path and scheme; response.code, code_details and
// flags; and upstream.request_attempt_count.
type Properties map[string]any

func (p Properties) check() error {
	for name, value := range p {
		if _, known := appendProperty(nil, value); !known {
			return fmt.Errorf("the property %s is a %T, but must be a string, an int or a bool", name, value)
		}
	}
	return nil
}

func appendProperty(out []byte, value any) ([]byte, bool) {
	switch value := value.(type) {
	case string:
		return append(out, value...), true
	case int:
		return appendInteger(out, value), true
	case bool:
		if value {
			return append(out, 1), true
		}
		return append(out, 0), true
	}
	return out, false
}

func appendInteger(out []byte, n int) []byte { return binary.LittleEndian.AppendUint64(out, uint64(n)) }

// FilterState returns what a filter stored with proxy_set_property, which an
// access log shows as %FILTER_STATE(wasm.KEY:PLAIN)%.
func (s *Stream) FilterState(key string) string { return s.filterState[key] }

func setProperty(v *vm, args []uint64) status {
	key, value, valid := v.keyAndValue(args)
	if !valid {
		return invalidMemoryAccess
	}
	if v.effective.filter == nil {
		return notFound
	}
	s := v.effective.filter.stream
	if s.filterState == nil {
		s.filterState = map[string]string{}
	}
	s.filterState[string(key)] = string(value)
	return ok
}

func getProperty(v *vm, args []uint64) status {
	path, valid := v.bytes(args[0], args[1])
	if !valid {
		return invalidMemoryAccess
	}
	var found bool
	v.scratch, found = v.property(bytes.TrimSuffix(path, []byte{0}), v.scratch[:0])
	if !found {
		return notFound
	}
	return v.give(v.scratch, args[2], args[3])
}

// property appends a value to out. NULs divide the path.
func (v *vm) property(path, out []byte) ([]byte, bool) {
	f := v.effective.filter
	// As in Envoy, a path of one segment is not split at its dots.
	if key := bytes.TrimPrefix(path, []byte("filter_state\x00wasm.")); bytes.IndexByte(key, 0) < 0 {
		if f != nil {
			if value, found := f.stream.filterState[string(key)]; found {
				return append(out, value...), true
			}
		}
		if bytes.IndexByte(key, '.') >= 0 {
			return out, false
		}
	}
	var room [64]byte
	name := append(room[:0], path...)
	for i, c := range name {
		if c == 0 {
			name[i] = '.'
		}
	}
	value := v.worker.process.config.Properties[string(name)]
	if f == nil {
		return appendProperty(out, value)
	}
	if own := f.stream.config.Properties[string(name)]; own != nil {
		value = own
	}
	if value != nil {
		return appendProperty(out, value)
	}
	return f.stream.attribute(name, v.headerMap(requestHeadersMap, reading), out)
}

// attribute needs the request's headers, which are nil once the filter has let them go.
func (s *Stream) attribute(name []byte, headers *Headers, out []byte) ([]byte, bool) {
	var visible Headers
	if headers != nil {
		visible = *headers
	}
	header := func(name string) ([]byte, bool) { return append(out, visible.Get(name)...), visible.index(name) >= 0 }
	switch string(name) {
	case "request.total_size":
		return appendInteger(out, s.bytesReceived+visible.byteSize()), true
	case "request.size":
		if declared := visible.number("content-length"); declared >= 0 {
			return appendInteger(out, declared), true
		}
		return appendInteger(out, s.bytesReceived), true
	case "request.method":
		return header(":method")
	case "request.host":
		return header(":authority")
	case "request.path":
		return header(":path")
	case "request.scheme":
		return header(":scheme")
	case "response.code":
		return appendInteger(out, s.status), s.status != 0
	case "response.code_details":
		return append(out, s.details...), s.details != ""
	case "response.flags":
		return appendInteger(out, s.flags), true
	case "upstream.request_attempt_count":
		return appendInteger(out, s.router.attempts), true
	}
	return out, false
}
