// Package abi binds the SDK's context types to proxy-wasm ABI 0.2.1 under
// standard Go. It holds the module's only wasm imports and exports, and must
// not import the filter or the policy.
package abi

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// Side is one direction of a stream.
type Side uint32

// The two directions, numbered as the ABI numbers streams and body buffers.
const (
	Request Side = iota
	Response
)

// ActionHoldChunk holds a body chunk with back-pressure. The SDK's ActionPause
// would buffer it instead, which Envoy answers with 413 or 500 past its limit.
const ActionHoldChunk types.Action = 2

// LogLevel is the severity of a log line.
type LogLevel uint32

// The levels that the filter uses.
const (
	LogInfo LogLevel = iota + 2
	LogWarn
	LogError
)

// MetricKind is the type of a metric.
type MetricKind uint32

// The kinds of metric.
const (
	Counter MetricKind = iota
	Gauge
	Histogram
)

// Caller is a plugin that makes calls of its own. The SDK's interfaces have no method for their answers.
type Caller interface {
	// OnAnswer is given the size of the body, which is 0 if the call failed.
	OnAnswer(token uint32, size int)
}

// Drainer is a plugin that can be told of a shutdown. The ABI has no such callback, so only llmlimit's own proxy does that.
type Drainer interface{ OnDrain() }

// Host is what the filter can ask of the proxy. Byte slices that it returns
// are valid until its next call; strings are the caller's to keep.
type Host interface {
	state.Store

	// Config returns the plugin configuration, during OnPluginStart.
	Config(size int) []byte
	// Uptime is a monotonic clock that all workers share.
	Uptime() time.Duration
	// Now is the wall clock.
	Now() time.Time
	// SetTick restarts the plugin's timer with a new period. Zero stops it.
	SetTick(period time.Duration)
	Log(level LogLevel, message string)

	// Enter makes the calls below act on a stream, from a tick. It fails if the stream is gone.
	Enter(stream uint32) bool
	// Headers appends a side's headers to buffer.
	Headers(side Side, buffer wire.Headers) wire.Headers
	// Trailers returns the response's, during their callback.
	Trailers() wire.Headers
	SetHeader(side Side, name, value string)
	RemoveHeader(side Side, name string)
	// Body returns up to size bytes of the current chunk, from offset.
	Body(side Side, offset, size int) []byte
	// ReplaceBody replaces the current chunk, which has the given size.
	ReplaceBody(side Side, size int, body []byte)
	// Resume continues a paused side once the current callback has returned.
	Resume(side Side)
	// Drop resets the stream once the current callback has returned.
	Drop()
	// Reply answers the client once the current callback has returned. To a gRPC call it gives the grpc-status in headers, and the body as the message.
	Reply(status int, detail string, headers wire.Headers, body []byte)
	// Property reads an attribute, whose path is joined by NUL bytes. It returns nil if there is none.
	Property(path string) []byte
	// SetProperty stores filter state, which other filters and access logs can read.
	SetProperty(name, value string)

	// Call starts an HTTP call to a cluster, whose end goes to the plugin's OnAnswer.
	// It fails if the cluster is missing or has no endpoints.
	Call(cluster string, headers wire.Headers, body []byte, timeout time.Duration) (token uint32, ok bool)
	// Answer returns the headers and the body of the answer, during OnAnswer.
	Answer(size int) (wire.Headers, []byte)

	DefineMetric(kind MetricKind, name string) (id uint32, ok bool)
	// AddToMetric adds to a counter or gauge.
	AddToMetric(id uint32, delta int64)
	// RecordMetric sets a gauge or adds a sample to a histogram.
	RecordMetric(id uint32, value uint64)
}
