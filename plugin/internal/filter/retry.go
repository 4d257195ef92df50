package filter

import (
	"strconv"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// maxRetryBalance is the most retries that a worker can save up.
const maxRetryBalance = 200

// askForRetries has Envoy's router retry a refusal, for a client that would not.
// The router retries only before the client has seen a byte. A client that is not
// known may retry too, so it is told not to once the router has.
func (c *call) askForRetries() {
	p := c.plugin
	if p.config.Retry.Attempts == 0 || p.config.Shadow {
		return
	}
	p.retryBalance = min(p.retryBalance+p.config.Retry.Budget, maxRetryBalance)
	attempts := min(p.config.Retry.Attempts, int(p.retryBalance))
	if client := c.facts.Client(); attempts < 1 || client.Retries > 0 && client.Known() {
		return
	}
	c.proxyRetries = true
	c.host.SetHeader(abi.Request, "x-envoy-retry-on", "retriable-status-codes")
	c.host.SetHeader(abi.Request, "x-envoy-retriable-status-codes", "429,498,503,529")
	c.host.SetHeader(abi.Request, "x-envoy-max-retries", strconv.Itoa(attempts))
}

// countRetries charges the budget for what the router did.
func (c *call) countRetries() {
	if !c.proxyRetries {
		return
	}
	if retries := c.plugin.number("upstream\x00request_attempt_count") - 1; retries > 0 {
		c.retriedByProxy = true
		c.plugin.retryBalance -= float64(retries)
		c.plugin.metrics.add(&c.plugin.metrics.proxyRetries, retries)
	}
}
