package advice

import (
	"cmp"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

const pushbackHeader = "grpc-retry-pushback-ms"

// annotateGRPC writes advice for a gRPC client. Its retry policy goes by the status, and takes the wait from the pushback.
func (c *Caller) annotateGRPC(e Editor, v *policy.Verdict, a *Advice) {
	switch {
	case !c.Hints:
	case !a.Retry:
		e.Set(pushbackHeader, "-1")
		if v.Class == policy.ClassQuota || v.Class == policy.ClassOversize {
			e.Set("grpc-status", wire.GRPCResourceExhausted) // some libraries retry UNAVAILABLE whatever the pushback
		}
	default:
		// The application sees the last try's status, so that one says what is wrong.
		if c.Client.RetriesUnavailable && c.Client.Attempt < c.Client.Retries {
			e.Set("grpc-status", wire.GRPCUnavailable)
		}
		if wait := cmp.Or(a.Tell, a.Whole); wait > 0 && (!a.AsSent || wait <= c.Client.MaxWait) {
			e.Set(pushbackHeader, milliseconds(wait))
		}
	}
}
