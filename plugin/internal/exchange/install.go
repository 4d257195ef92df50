package exchange

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// install is how the filter is deployed. Envoy normally shows a filter no body while that filter has
// paused the headers. Yet only a request's body names its model, and only an error's body tells a
// quota from a throttle. Each install is one way round that.
type install interface {
	name() string
	// startRequest acts on the headers of a call whose body is yet to come.
	startRequest(r *Request, now time.Duration) types.Action
	// holdResponse keeps response headers from the client. It returns for how long, which is 0 if it cannot.
	holdResponse(w *Worker, patience time.Duration) (types.Action, time.Duration)
	// stillHolds is asked when a chunk comes behind held response headers.
	stillHolds(w *Worker) bool
	// holdChunk is the action that keeps such a chunk.
	holdChunk() types.Action
	// releaseResponse lets held headers go. continues says that the current callback is the response's, and will continue.
	releaseResponse(w *Worker, continues bool)
	// editsLate reports whether response headers can wait for their body, and then be edited.
	editsLate() bool
}

// Install names the install as far as it is known: flag, pair, single or unknown.
func (w *Worker) Install() string { return w.install.name() }

// KnowsInstall reports whether the install has been found out.
func (w *Worker) KnowsInstall() bool { return w.install != unknownInstall{} }

func (w *Worker) found(i install) {
	if w.install != i {
		w.install = i
		w.plugin.InstallFound()
	}
}

// flagInstall has allow_on_headers_stop_iteration, with which body callbacks do run while the headers are paused.
type flagInstall struct{}

func (flagInstall) name() string { return "flag" }

func (flagInstall) startRequest(r *Request, now time.Duration) types.Action {
	return r.pauseHeaders(r.gap(0, "", now), now)
}

func (flagInstall) holdResponse(_ *Worker, patience time.Duration) (types.Action, time.Duration) {
	return types.ActionPause, patience
}

func (flagInstall) stillHolds(w *Worker) bool {
	w.found(flagInstall{})
	return true
}

func (flagInstall) holdChunk() types.Action { return abi.ActionHoldChunk }

func (flagInstall) releaseResponse(w *Worker, continues bool) {
	if !continues {
		w.host.Resume(abi.Response)
	}
}

func (flagInstall) editsLate() bool { return true }

// unknownInstall is a lone instance that has yet to find out whether it has the flag, which
// a module cannot ask. It pauses headers briefly: a body callback meanwhile proves the flag.
type unknownInstall struct{ flagInstall }

func (unknownInstall) name() string { return "unknown" }

func (unknownInstall) startRequest(r *Request, now time.Duration) types.Action {
	r.sizeAtPause = r.worker.number(requestSizeSoFar)
	return r.pauseHeaders(shortGap, now)
}

func (unknownInstall) holdResponse(*Worker, time.Duration) (types.Action, time.Duration) {
	return types.ActionPause, 50 * time.Millisecond
}

// singleInstall is a lone instance with no flag. Headers leave before their body is seen,
// so a call whose limit depends on its body can be held only at its last bytes.
type singleInstall struct{ flagInstall }

func (singleInstall) name() string { return "single" }

func (singleInstall) startRequest(r *Request, now time.Duration) types.Action {
	r.headersHeld = true
	if r.decide(Progress{Known: HeadersOnly}, now) != Pass {
		return types.ActionPause
	}
	r.headersHeld = false
	return types.ActionContinue
}

func (singleInstall) holdResponse(*Worker, time.Duration) (types.Action, time.Duration) {
	return types.ActionContinue, 0
}

func (singleInstall) editsLate() bool { return false }
