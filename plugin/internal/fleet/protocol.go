package fleet

import (
	"encoding/binary"
	"time"
)

// The service is used only for its atomic counters. Its file gives each span the
// largest limit that there is, so that what remains of the limit tells the count.
const (
	// Path is the gRPC method.
	Path = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
	// Domain is the one in the service's file.
	Domain = "llmlimit"
)

// window is one of the service's windows. They start at multiples of their length
// from 1970, and each starts every counter afresh.
type window struct {
	key    string
	length time.Duration
}

var (
	second = window{"second", time.Second}
	minute = window{"minute", time.Minute}
	day    = window{"day", 24 * time.Hour}
	month  = window{"month", 30 * 24 * time.Hour}
	year   = window{"year", 365 * 24 * time.Hour}
)

// Field numbers of envoy.service.ratelimit.v3.
const (
	requestDomain, requestDescriptor       = 1, 2
	descriptorEntry, descriptorHits        = 1, 3
	entryKey, entryValue                   = 1, 2
	responseStatus                         = 2
	statusLimit, statusLeft, statusResetIn = 2, 3, 4
	// onlyField holds a UInt64Value's value, a Duration's seconds and a limit's amount.
	onlyField = 1
)

// Protobuf's wire types.
const varint, fixed64, delimited, fixed32 = 0, 1, 2, 5

const frameHeader = 5

// request is a RateLimitRequest in a gRPC frame.
type request struct {
	frame    []byte
	counters int
}

func (r *request) reset() {
	r.frame = append(r.frame[:0], 0, 0, 0, 0, 0, requestDomain<<3|delimited, byte(len(Domain)))
	r.frame, r.counters = append(r.frame, Domain...), 0
}

// add asks for hits to be added to a counter, which 0 only reads. Names are under
// 96 bytes, so every length here takes one byte.
func (r *request) add(s window, name []byte, hits int64) {
	b := r.frame
	b = append(b, requestDescriptor<<3|delimited, 0)
	descriptor := len(b)
	b = append(b, descriptorEntry<<3|delimited, byte(4+len(s.key)+len(name)))
	b = append(append(b, entryKey<<3|delimited, byte(len(s.key))), s.key...)
	b = append(append(b, entryValue<<3|delimited, byte(len(name))), name...)
	b = append(b, descriptorHits<<3|delimited, 0)
	wrapper := len(b)
	b = binary.AppendUvarint(append(b, onlyField<<3|varint), uint64(hits))
	b[descriptor-1], b[wrapper-1] = byte(len(b)-descriptor), byte(len(b)-wrapper)
	r.frame, r.counters = b, r.counters+1
}

func (r *request) finish() []byte {
	binary.BigEndian.PutUint32(r.frame[1:], uint32(len(r.frame)-frameHeader))
	return r.frame
}

// reading is what the service says of one counter.
type reading struct {
	// count includes the request's own hits.
	count int64
	// known means that the service's file has the counter's span; full, that the count is past telling.
	known, full bool
	resetIn     time.Duration
}

// parseReadings appends the statuses of a framed RateLimitResponse.
func parseReadings(readings []reading, frame []byte) (_ []reading, ok bool) {
	if len(frame) < frameHeader || frame[0] != 0 || uint64(binary.BigEndian.Uint32(frame[1:])) != uint64(len(frame)-frameHeader) {
		return readings, false
	}
	m := message{rest: frame[frameHeader:]}
	for m.next() {
		if m.number == responseStatus {
			r, ok := parseStatus(m.bytes)
			if !ok {
				return readings, false
			}
			readings = append(readings, r)
		}
	}
	return readings, !m.broken
}

func parseStatus(status []byte) (_ reading, ok bool) {
	var limit, left, seconds uint32
	m := message{rest: status}
	for m.next() {
		switch m.number {
		case statusLimit:
			limit = m.wrapped()
		case statusLeft:
			left = uint32(m.value)
		case statusResetIn:
			seconds = m.wrapped()
		}
	}
	r := reading{count: int64(limit - left), known: limit == 1<<32-1, full: left == 0, resetIn: time.Duration(seconds) * time.Second}
	return r, !m.broken
}

// message steps through a protobuf message's fields.
type message struct {
	rest   []byte
	broken bool

	number, value uint64
	bytes         []byte
}

func (m *message) next() bool {
	if len(m.rest) == 0 || m.broken {
		return false
	}
	tag := m.varint()
	m.number, m.value, m.bytes = tag>>3, 0, nil
	switch tag & 7 {
	case varint:
		m.value = m.varint()
	case delimited:
		m.bytes = m.take(m.varint())
	case fixed64:
		m.take(8)
	case fixed32:
		m.take(4)
	default:
		m.broken = true
	}
	return !m.broken
}

func (m *message) varint() uint64 {
	value, size := binary.Uvarint(m.rest)
	if size <= 0 {
		m.broken = true
		return 0
	}
	m.rest = m.rest[size:]
	return value
}

func (m *message) take(size uint64) (taken []byte) {
	if size > uint64(len(m.rest)) {
		m.broken = true
		return nil
	}
	taken, m.rest = m.rest[:size], m.rest[size:]
	return taken
}

// wrapped returns the first field of the message that the current field holds.
func (m *message) wrapped() (value uint32) {
	inner := message{rest: m.bytes}
	for inner.next() {
		if inner.number == onlyField {
			value = uint32(inner.value)
		}
	}
	m.broken = m.broken || inner.broken
	return value
}
