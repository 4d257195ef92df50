package exchange

import (
	"slices"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// MaxResponseHold is the longest that a response's headers can be held.
const MaxResponseHold = 5 * time.Second

// Response is the response of one stream. It keeps its memory from one stream to the next.
type Response struct {
	// Headers are as they came, without any edits.
	Headers wire.Headers

	worker   *Worker
	deadline deadline
	received int
	held     bool
}

// Open readies r for a stream.
func (r *Response) Open(w *Worker, stream uint32, owner Owner) {
	r.worker, r.deadline.Value, r.received, r.held = w, pause{stream, abi.Response, owner}, 0, false
}

// ReadHeaders fills Headers.
func (r *Response) ReadHeaders() { r.Headers = r.worker.host.Headers(abi.Response, r.Headers[:0]) }

// Trailers returns the trailers, during their callback.
func (r *Response) Trailers() wire.Headers { return r.worker.host.Trailers() }

// ProxyFailure returns Envoy's name for a failure that it has answered itself, or "" if the response is the upstream's.
func (r *Response) ProxyFailure() string {
	detail := string(r.worker.host.Property("response\x00code_details"))
	if detail == "via_upstream" || detail == "direct_response" {
		return ""
	}
	return detail
}

// RouterRetries returns how often Envoy has sent the request again.
func (r *Response) RouterRetries() int64 {
	return max(r.worker.number("upstream\x00request_attempt_count")-1, 0)
}

// Set edits a header.
func (r *Response) Set(name, value string) { r.worker.host.SetHeader(abi.Response, name, value) }

// Remove removes a header that the response came with.
func (r *Response) Remove(name string) {
	if _, found := r.Headers.Lookup(name); found {
		r.worker.host.RemoveHeader(abi.Response, name)
	}
}

// Drop is Remove for a header that is to be missing from Headers too.
func (r *Response) Drop(name string) {
	r.Remove(name)
	r.Headers = slices.DeleteFunc(r.Headers, func(h [2]string) bool { return h[0] == name })
}

// EditsLate reports whether headers can be edited after Hold. If not, all edits must come before it.
func (r *Response) EditsLate() bool { return r.worker.install.editsLate() }

// HoldsItself is false in a pair, where it is the other instance that holds the headers, and the body behind them.
func (r *Response) HoldsItself() bool { return r.worker.install != pairInstall{} }

// Hold keeps the headers from the client if the install can, and returns their action.
func (r *Response) Hold(patience, now time.Duration) types.Action {
	action, patience := r.worker.install.holdResponse(r.worker, patience)
	if patience > 0 {
		r.held = true
		r.worker.setDeadline(&r.deadline, now, patience)
	}
	return action
}

// Held reports whether the client has seen nothing of the response, because of Hold.
func (r *Response) Held() bool { return r.held }

// OnChunk must be told of each chunk of the body as it comes.
func (r *Response) OnChunk(size int) {
	r.received += size
	if r.held && !r.worker.install.stillHolds(r.worker) {
		r.Release()
	}
}

// Received returns the size of the body so far.
func (r *Response) Received() int { return r.received }

// HasLength reports whether as much has come as the content-length says.
func (r *Response) HasLength() bool { return int64(r.received) == contentLength(r.Headers) }

// ReadChunk passes the current chunk to write, in pieces.
func (r *Response) ReadChunk(size int, write func([]byte)) {
	r.worker.readChunk(abi.Response, size, write)
}

// AppendChunk appends a copy of the current chunk.
func (r *Response) AppendChunk(to []byte, size int) []byte {
	return r.worker.appendChunk(to, abi.Response, size)
}

// ReplaceChunk replaces the current chunk, and returns its new size.
func (r *Response) ReplaceChunk(size int, body []byte) int {
	r.worker.host.ReplaceBody(abi.Response, size, body)
	return len(body)
}

// HoldChunk returns the action that keeps the current chunk behind held headers.
func (r *Response) HoldChunk() types.Action { return r.worker.install.holdChunk() }

// Continue returns the action that lets the current chunk go, after any held headers.
func (r *Response) Continue() types.Action {
	r.stopHolding(true)
	return types.ActionContinue
}

// Release lets held headers go, from anywhere but the response's own callbacks.
func (r *Response) Release() { r.stopHolding(false) }

func (r *Response) stopHolding(continues bool) {
	if r.held {
		r.Close()
		r.worker.install.releaseResponse(r.worker, continues)
	}
}

// Replace sends a response of our own in place of one that the client has not seen.
func (r *Response) Replace(status int, headers wire.Headers, body []byte) types.Action {
	r.worker.host.Reply(status, "llmlimit_classified", headers, body)
	r.Close()
	return types.ActionPause
}

// Close frees the response's deadline.
func (r *Response) Close() {
	r.held = false
	r.worker.deadlines.Remove(&r.deadline)
}
