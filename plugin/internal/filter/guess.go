package filter

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// SGLang runs {"text": "Hi"} sent to /generate, and a QR code service could take the same request.
// Such a request passes untouched, and its answer decides: if that is a model's, the call is
// charged, and the server's later calls are limited like any other.

const (
	serverRows, maxServers = 256, 4096
	serverLife             = 24 * time.Hour
)

func (p *plugin) servers() *state.Table {
	if p.serverTable == nil {
		p.serverTable = p.space.Table("servers", serverRows, maxServers)
	}
	return p.serverTable
}

// serverID has the whole path where one host can serve an LLM beside other kinds of model.
func (c *call) serverID() state.ID {
	target := &c.facts.Target
	name := string(target.Endpoint)
	if target.NeedsShape {
		name = cleanPathOf(c.requestHeaders)
	}
	return c.plugin.space.Hash(state.ID{}).Text(c.facts.Host()).Text(name).ID()
}

// shownToBeCall reports whether what has been read of an unconfirmed request makes it an LLM call.
func (c *call) shownToBeCall(now time.Duration) bool {
	endpoint := c.demand.Endpoint
	return c.skimmer.Fits(endpoint) || c.skimmer.MightFit(endpoint) && c.plugin.servers().Read(c.serverID(), now) != nil
}

// watchAnswer starts on the response to a request that may have been an LLM call. It changes nothing.
func (c *call) watchAnswer(end bool) types.Action {
	c.responseHeaders = c.host.Headers(abi.Response, c.responseHeaders[:0])
	if end || c.responseHeaders.Get(":status") != "200" {
		c.response = responseDone
		return types.ActionContinue
	}
	c.response, c.outcome, c.answered = successPassing, outcomeOK, true
	c.reader.Reset(c.responseHeaders)
	return types.ActionContinue
}

// adopt makes an LLM call of a request whose answer came from a model, and takes what it would have reserved.
func (c *call) adopt(now time.Duration) {
	var known byte
	state.Change(c.plugin.servers(), c.serverID(), now, &known, func() time.Duration { return now + serverLife })
	c.admission = c.facts.Admit()
	c.ticket.Reset()
	c.openClaims(now)
	for i := range c.reservations {
		c.reservations[i].Overdraw(now)
	}
}
