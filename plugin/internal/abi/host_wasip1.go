package abi

import (
	"strconv"
	"time"
	"unsafe"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// inbox is the one buffer into which the host copies every value that the
// module reads, so that reading allocates nothing.
var inbox = make([]byte, 64<<10)

// imports is the Host of a running module. Its fields receive the host's
// results: locals would escape to the heap.
type imports struct {
	address, size uint32
	number        uint32
	nanoseconds   int64
}

// NewHost returns the proxy that runs this module.
func NewHost() Host { return &imports{} }

// text passes bytes as the pointer and length that a wasm import makes of a string.
func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// headerMap numbers a side's headers; the maps between them are trailers.
func headerMap(side Side) uint32 { return 2 * uint32(side) }

// received returns what the last call put in the inbox.
func (h *imports) received(status uint32) []byte {
	size := h.size
	h.size = 0 // some hosts leave it unset for an empty value
	if status != statusOK {
		return nil
	}
	return inbox[:size]
}

func (h *imports) buffer(kind uint32, offset, size int) []byte {
	if size == 0 {
		return nil
	}
	return h.received(proxyGetBufferBytes(kind, uint32(offset), uint32(size), pointer(&h.address), pointer(&h.size)))
}

func (h *imports) clock(id uint32) int64 {
	clockTimeGet(id, 0, pointer(&h.nanoseconds))
	return h.nanoseconds
}

func (h *imports) Config(size int) []byte { return h.buffer(bufferPluginConfig, 0, size) }
func (h *imports) Uptime() time.Duration  { return time.Duration(h.clock(clockMonotonic)) }
func (h *imports) Now() time.Time         { return time.Unix(0, h.clock(clockWall)).UTC() }

func (*imports) SetTick(period time.Duration) {
	proxySetTickPeriod(uint32((period + time.Millisecond - 1) / time.Millisecond))
}

func (*imports) Log(level LogLevel, message string) { proxyLog(uint32(level), message) }

func (*imports) Enter(stream uint32) bool { return proxySetEffectiveContext(stream) == statusOK }

func (h *imports) Headers(side Side, buffer wire.Headers) wire.Headers {
	return decodePairs(buffer, h.received(proxyGetHeaderMapPairs(headerMap(side), pointer(&h.address), pointer(&h.size))))
}

func (h *imports) Trailers() wire.Headers {
	return decodePairs(nil, h.received(proxyGetHeaderMapPairs(headerMap(Response)+1, pointer(&h.address), pointer(&h.size))))
}

func (*imports) SetHeader(side Side, name, value string) {
	proxyReplaceHeaderMapValue(headerMap(side), name, value)
}

func (*imports) RemoveHeader(side Side, name string) {
	proxyRemoveHeaderMapValue(headerMap(side), name)
}

func (h *imports) Body(side Side, offset, size int) []byte {
	return h.buffer(uint32(side), offset, min(size, len(inbox)))
}

func (*imports) ReplaceBody(side Side, size int, body []byte) {
	proxySetBufferBytes(uint32(side), 0, uint32(size), text(body))
}

func (*imports) Resume(side Side) { proxyContinueStream(uint32(side)) }

func (*imports) Drop() { proxyCloseStream(uint32(Request)) }

func (*imports) Reply(status int, detail string, headers wire.Headers, body []byte) {
	grpcStatus := noGRPCStatus
	if code := headers.Get("grpc-status"); code != "" {
		grpcStatus, _ = strconv.Atoi(code)
	}
	proxySendLocalResponse(uint32(status), detail, text(body), text(encodePairs(headers)), int32(grpcStatus))
}

func (h *imports) Property(path string) []byte {
	return h.received(proxyGetProperty(path, pointer(&h.address), pointer(&h.size)))
}

func (*imports) SetProperty(name, value string) { proxySetProperty(name, value) }

func (h *imports) Get(key []byte) (value []byte, version uint32, found bool) {
	status := proxyGetSharedData(text(key), pointer(&h.address), pointer(&h.size), pointer(&h.number))
	return h.received(status), h.number, status == statusOK
}

func (*imports) Swap(key, value []byte, version uint32) bool {
	return proxySetSharedData(text(key), text(value), version) == statusOK
}

func (h *imports) Call(cluster string, headers wire.Headers, body []byte, timeout time.Duration) (token uint32, ok bool) {
	status := proxyHTTPCall(cluster, text(encodePairs(headers)), text(body), text(encodePairs(nil)),
		uint32(timeout.Milliseconds()), pointer(&h.number))
	return h.number, status == statusOK
}

func (h *imports) Answer(size int) (wire.Headers, []byte) {
	headers := decodePairs(nil, h.received(proxyGetHeaderMapPairs(answerHeaderMap, pointer(&h.address), pointer(&h.size))))
	return headers, h.buffer(bufferAnswer, 0, size)
}

func (h *imports) DefineMetric(kind MetricKind, name string) (id uint32, ok bool) {
	status := proxyDefineMetric(uint32(kind), name, pointer(&h.number))
	return h.number, status == statusOK
}

func (*imports) AddToMetric(id uint32, delta int64) {
	if delta != 0 { // Envoy refuses to add nothing to a counter
		proxyIncrementMetric(id, delta)
	}
}

func (*imports) RecordMetric(id uint32, value uint64) { proxyRecordMetric(id, value) }
