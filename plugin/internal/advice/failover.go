package advice

import (
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

// FailoverHeader asks a router in front of the filter to send the request again at once.
const FailoverHeader = "x-llmlimit-failover"

// Failover is the advice for a call that another upstream of its pool can take after a wait.
func (c *Caller) Failover(wait time.Duration) Advice {
	a := Advice{Retry: true, Elsewhere: true, Tell: min(roundUp(max(wait, 1), time.Millisecond), c.longestFromProvider())}
	a.inProxy = wait <= 0 && (c.ProxyFailsOver || !c.Client.Known() || c.Client.Attempt >= c.Client.Retries)
	return a
}

// RetriedStatus returns the status for a failover. It is one that clients retry even if they read no header.
func RetriedStatus(status int, class policy.Class) int {
	switch {
	case status == 429 || status == 500 || status == 502 || status == 503:
		return status
	case class == policy.ClassNone || class == policy.ClassOverload:
		return 503
	}
	return 429
}
