package explain

import (
	"cmp"

	"github.com/llmlimit/llmlimit/internal/cases"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// readTurn makes the call a socket's last turn, unless the handshake was refused.
func (t *trace) readTurn() {
	x := t.exchange
	if x.Call.Status >= 200 {
		t.call.Describe(&wire.Request{})
		return
	}
	var reader wire.ClientReader
	reader.Reset(t.target.Protocol)
	reader.Write([]byte(x.Request.Body))
	body := reader.Finish().Request
	body.Model = cmp.Or(body.Model, t.target.Model, x.SetupModel)
	t.call = t.call.Turn(t.target.Protocol.Endpoint())
	t.call.Describe(&body)
}

// readEvents finds the first error in the server's messages, or in its close frame.
func (t *trace) readEvents(r *policy.Response) {
	answer := t.exchange.Answer
	r.Status, r.Failure = 200, wire.FailureInClosing(answer.Body)
	for _, text := range answer.Chunks {
		if e := cases.ReadEvent(t.target.Protocol, text); e.Failure != nil && r.Failure == nil {
			r.Status, r.Headers, r.Failure = cmp.Or(e.Status, 200), e.Headers, e.Failure
		}
	}
	if r.Failure != nil {
		t.response = r
	}
}
