package exchange

import "github.com/llmlimit/llmlimit/plugin/internal/abi"

// Site is where a stream's code was running when it panicked, which says what is paused. The
// stream's own state cannot, as a panic may come between a change of state and the resume.
type Site uint8

// The sites. A callback that panics returns the zero action, which continues its side: a resume
// as well would overtake the chunk in hand. A tick deals only with a side that is paused.
const (
	InRequest Site = iota
	InResponse
	InRequestTick
	InResponseTick
	AtEnd
)

// Abandon ends the pauses of both sides, so that the stream goes on without the filter.
func Abandon(request *Request, response *Response, at Site) {
	w, state := request.worker, request.state
	requestHeld := state == waiting || state == waitingEarly || state == gathering && (request.headersHeld || request.read > 0)
	switch {
	case at == AtEnd:
		return
	case request.collected.size > 0: // its content-length has been changed already, so it cannot go on as it is
		request.failEdit()
		return
	case at == InRequest:
		request.spill.giveBack(w)
	case at == InRequestTick || requestHeld:
		w.host.Resume(abi.Request)
	}
	mustResume := at == InResponseTick || at != InResponse && response.held
	w.install.releaseResponse(w, !mustResume)
}
