package filter

// retryBudget is how many retries inside the proxy a worker has left. Each call adds a little.
type retryBudget float64

const maxRetryBudget = 200

// proxyRetries says what Envoy's router has to do with a call's retries.
type proxyRetries uint8

const (
	notAsked proxyRetries = iota
	asked
	made
)

// askForRetries has Envoy's router retry a refusal, for a client that would not.
// A client that is not known may retry too, so it is told not to once the router has.
func (c *call) askForRetries() {
	p := c.plugin
	if p.config.Retry.Attempts == 0 || p.config.Shadow {
		return
	}
	p.retries = min(p.retries+retryBudget(p.config.Retry.Budget), maxRetryBudget)
	attempts := min(p.config.Retry.Attempts, int(p.retries))
	if client := c.facts.Client(); attempts > 0 && (client.Retries == 0 || !client.Known()) {
		c.retries = asked
		c.request.AskRouterToRetry(p.engine.RetriedStatuses(), attempts)
	}
}

// countRetries charges the budget for what the router did.
func (c *call) countRetries() {
	if c.retries != asked {
		return
	}
	if count := c.response.RouterRetries(); count > 0 {
		c.retries = made
		c.plugin.retries -= retryBudget(count)
		c.plugin.metrics.ProxyRetries(count)
	}
}
