package fleet

import (
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// The service is used only for its atomic counters. Its file gives each window the
// largest limit that there is, so that what remains of the limit tells the count.
const (
	// Path is the gRPC method.
	Path = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
	// Domain is the domain in the service's file.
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

// index numbers the window that holds a wall time, and start is when a numbered window begins.
func (w window) index(wall int64) int64  { return wall / int64(w.length) }
func (w window) start(index int64) int64 { return index * int64(w.length) }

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

const frameHeader = 5

// request is a RateLimitRequest in a gRPC frame.
type request struct {
	frame    []byte
	counters int
}

func (r *request) reset() {
	r.frame = append(r.frame[:0], make([]byte, frameHeader)...)
	r.frame, r.counters = appendField(r.frame, requestDomain, []byte(Domain)), 0
}

// add asks for hits to be added to a counter. Zero hits only read it.
func (r *request) add(w window, name []byte, hits int64) {
	var entryMemory, descriptorMemory [128]byte
	var hitsMemory [16]byte
	entry := appendField(entryMemory[:0], entryKey, []byte(w.key))
	entry = appendField(entry, entryValue, name)
	addend := protowire.AppendTag(hitsMemory[:0], onlyField, protowire.VarintType)
	addend = protowire.AppendVarint(addend, uint64(hits))
	descriptor := appendField(descriptorMemory[:0], descriptorEntry, entry)
	descriptor = appendField(descriptor, descriptorHits, addend)
	r.frame = appendField(r.frame, requestDescriptor, descriptor)
	r.counters++
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

func (r *request) finish() []byte {
	binary.BigEndian.PutUint32(r.frame[1:], uint32(len(r.frame)-frameHeader))
	return r.frame
}

// reading is what the service says of one counter.
type reading struct {
	// count includes the request's own hits.
	count int64
	// known means that the service's file has the counter's window; full, that the count is too high to tell.
	known, full bool
	resetIn     time.Duration
}

// parseReadings appends the statuses of a framed RateLimitResponse.
func parseReadings(readings []reading, frame []byte) (_ []reading, ok bool) {
	if len(frame) < frameHeader || frame[0] != 0 || uint64(binary.BigEndian.Uint32(frame[1:])) != uint64(len(frame)-frameHeader) {
		return readings, false
	}
	ok = wire.EachField(frame[frameHeader:], func(number protowire.Number, _ uint64, status []byte) bool {
		if number != responseStatus {
			return true
		}
		r, ok := parseStatus(status)
		readings = append(readings, r)
		return ok
	})
	return readings, ok
}

func parseStatus(status []byte) (_ reading, ok bool) {
	var limit, left, seconds uint32
	ok = wire.EachField(status, func(number protowire.Number, varint uint64, bytes []byte) bool {
		switch number {
		case statusLimit:
			return unwrap(bytes, &limit)
		case statusLeft:
			left = uint32(varint)
		case statusResetIn:
			return unwrap(bytes, &seconds)
		}
		return true
	})
	r := reading{count: int64(limit - left), known: limit == 1<<32-1, full: left == 0, resetIn: time.Duration(seconds) * time.Second}
	return r, ok
}

// unwrap reads the number in a message's onlyField.
func unwrap(message []byte, value *uint32) (ok bool) {
	return wire.EachField(message, func(number protowire.Number, varint uint64, _ []byte) bool {
		if number == onlyField {
			*value = uint32(varint)
		}
		return true
	})
}
