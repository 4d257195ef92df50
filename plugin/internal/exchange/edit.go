package exchange

import (
	"strconv"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// This file is the Collect mode, in which a Decider can survey and edit a request's whole body.
//
// With the flag, the body is in the VM while its last chunk is decided, and is edited there and then. In a pair
// the holder surveys it, and the reader edits it as Envoy replays it, by when the new content-length has left.

// collected is a body that is whole, and of which the upstream has seen nothing.
type collected struct {
	whole bool
	// lastChunk is the size of the chunk in hand, and bytes is a copy of the body once Survey has needed one.
	lastChunk int
	bytes     []byte
	survey    wire.Survey
	// size and model describe an edit that waits for a pair's replay. size is 0 if there is none.
	size  int64
	model string
}

// collectChunk keeps a chunk that is not the last. ok is false if the body is no longer being collected.
func (r *Request) collectChunk(size int, now time.Duration) (action types.Action, ok bool) {
	if !r.spill.active() {
		r.spill.startCollecting(now)
	}
	if model := r.Skimmer.Model(); model != "" && !r.decider.MayEdit(model) {
		r.spill.giveBack(r.worker)
	}
	if !r.spill.active() || !r.spill.take(r.worker, size, now) {
		r.mode = Gather
		return action, false
	}
	r.worker.deadlines.Remove(&r.deadline)
	return abi.ActionHoldChunk, true
}

// Survey describes the body, during Decide. The result is not Editable unless the whole body has been collected.
func (r *Request) Survey() wire.Survey {
	c := &r.collected
	if c.whole && c.bytes == nil && r.read > 0 {
		c.bytes = r.spill.with(r.worker, c.lastChunk)
		c.survey = wire.SurveyBody(c.bytes, r.Headers)
	}
	return c.survey
}

// Edit takes the tags out of an Editable body during Decide, and gives it another model unless that is "".
func (r *Request) Edit(model string, size int64) {
	c := &r.collected
	if model == "" && c.survey.Tags.Count == 0 {
		return
	}
	if c.bytes != nil {
		edited, _ := r.edited(c.bytes, model)
		r.worker.host.ReplaceBody(abi.Request, c.lastChunk, edited)
		r.spill.drop(r.worker)
	} else {
		c.size, c.model = size, model
	}
	if r.length >= 0 {
		r.SetHeader("content-length", strconv.FormatInt(r.length+c.survey.Growth(model), 10))
	}
}

func (r *Request) edited(body []byte, model string) (edited []byte, ok bool) {
	const roomForAModel = 512
	return r.collected.survey.Edit(r.worker.editedBody.take(len(body)+roomForAModel), body, model)
}

// editReplay edits the body that a pair's reader has let go. Envoy replays it in one chunk.
func (r *Request) editReplay(size int) types.Action {
	c := &r.collected
	c.lastChunk = size
	edited, ok := r.edited(r.spill.with(r.worker, size), c.model)
	if !ok || int64(size) < c.size {
		r.failEdit()
		return abi.ActionHoldChunk
	}
	r.worker.host.ReplaceBody(abi.Request, size, edited)
	c.size = 0
	return types.ActionContinue
}

// failEdit ends a request whose headers have left for a body that it will not get.
func (r *Request) failEdit() {
	r.collected.size = 0
	r.worker.host.ReplaceBody(abi.Request, r.collected.lastChunk, nil)
	r.Refuse(503, nil, []byte("llmlimit: the body could not be edited for its upstream. A filter between the holder and the reader may have changed it\n"))
}
