package policy

import (
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// This file is what differs in a call that is no plain HTTP request.

// Turn returns a call for one response on the WebSocket whose handshake c is. Describe is yet to give it a model.
func (c *Call) Turn(endpoint wire.Endpoint) Call {
	client, turn := c.Client(), *c
	turn.Target = wire.Target{Endpoint: endpoint, Stream: true}
	if client.Known() && !client.ResendsTurns {
		turn.ForgetRetries()
	}
	return turn
}

// ForgetRetries is for a call that its client will not send again, though it would others.
func (c *Call) ForgetRetries() {
	client := *c.Client()
	client.Retries, client.MaxWait, client.HidesRetries = 0, 0, false
	c.client = &client
}

// withDeadline adds a gRPC call's deadline, which covers its retries too. It differs in every
// call, so a policy that read it would never have its answer reused.
func withDeadline(client *Client, h wire.Headers) *Client {
	text := h.Get("grpc-timeout")
	if text == "" {
		return client
	}
	units := map[byte]time.Duration{'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': 1}
	count, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	unit := units[text[len(text)-1]]
	if err != nil || count == 0 || unit == 0 || time.Duration(count) > day/unit {
		return client
	}
	timed := *client
	timed.Timeout = time.Duration(count) * unit
	timed.MaxWait = min(timed.MaxWait, max(timed.Timeout-time.Second, timed.Timeout/2))
	return &timed
}
