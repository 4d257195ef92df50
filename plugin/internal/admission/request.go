package admission

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Basis is how much of a request a reservation rests on.
type Basis uint8

// The bases.
const (
	// Headers decide the limits that need no body, so that the upstream sees nothing of a call that they stop.
	Headers Basis = iota
	// Estimate is the last chance to wait for a body that cannot be held whole. It never refuses.
	Estimate
	WholeBody
)

// Request is what is known of a call when it asks to pass.
type Request struct {
	Basis Basis
	// Call and Demand are as Describe left them. For an Estimate, Reserve does that itself, on copies.
	Call   *policy.Call
	Demand limit.Demand
	// Length is the content-length, or -1.
	Length int64
	// CanWait is false if the call cannot be held. HeadersSent means that holding it occupies an upstream connection.
	CanWait, HeadersSent bool
	// NeverPaced is for a call that its pool could as well have sent elsewhere. The pacer only counts it.
	NeverPaced bool
	// MaxHold, if not 0, bounds the call's wait.
	MaxHold time.Duration
	// Handshake is that of a turn's socket. Covered applies under the limits that it has passed too.
	Handshake *Reservation
	Covered   limit.Covered
}

// Describe tells the policy what a call's body says, and returns what the call asks of the limits.
func Describe(call *policy.Call, body wire.Request) limit.Demand {
	d := limit.Demand{Request: body, Endpoint: call.Target.Endpoint}
	if d.Endpoint == wire.EndpointJobs && d.Model == "" {
		d.Model = d.JobModel
	}
	call.Describe(&d.Request)
	d.Spends = d.Endpoint.Spends(&d.Request) && (d.Endpoint != "" || call.Headers.Get(":method") != "DELETE")
	d.Generates = d.Spends && (call.Generates() || d.MaxTokens > 0)
	d.StartsJob = call.Target.StartsJob && (!d.OnlyCancels || d.Doubtful)
	d.OpensSocket = call.Target.Protocol != wire.ProtocolOther
	return d
}

// SGLang runs {"text": "Hi"} sent to /generate, and a QR code service could take the same request.
// Such a request passes untouched, and its answer decides: if that is a model's, the call is
// adopted, and the server's later calls are limited like any other.

const serverLife = 24 * time.Hour

// KnowsServer reports whether an earlier call like this one has been adopted.
func (a *Admitter) KnowsServer(call *policy.Call, now time.Duration) bool {
	return a.servers.Read(a.serverID(call), now) != nil
}

// serverID has the whole path where one host can serve an LLM beside other kinds of model.
func (a *Admitter) serverID(call *policy.Call) state.ID {
	name := string(call.Target.Endpoint)
	if call.Target.NeedsShape {
		name = wire.CleanPath(call.Headers.Get(":path"))
	}
	return a.space.Hash(state.ID{}).Text(call.Host()).Text(name).ID()
}

// Adopt charges a request that has passed without Reserve, and whose answer came from a model.
func (r *Reservation) Adopt(call *policy.Call, d limit.Demand, now time.Duration) {
	a := r.admitter
	var known byte
	state.Change(a.servers, a.serverID(call), now, &known, func() time.Duration { return now + serverLife })
	r.Overdraw(Request{Basis: WholeBody, Call: call, Demand: d}, now)
}
