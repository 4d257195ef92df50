package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// This file is what differs in a gRPC call. Its errors are made into those of an HTTP API, and then judged like any other.

// maxRetriedRequest is a little under what gRPC's libraries keep of a call in order to send it again.
const maxRetriedRequest = 250 << 10

// describeGRPC acts on what has been read of a request.
func (c *call) describeGRPC(body *wire.Request, now time.Duration) {
	if body.Bytes > maxRetriedRequest && c.facts.Client().RetriesUnavailable {
		c.facts.ForgetRetries()
	}
	if body.ResultID != "" {
		c.reservation.FindReceiptOf(&c.facts, body.ResultID, now)
	}
	if c.reservation.Snapshot().FetchesResult {
		c.status = confirmed
	}
	if body.Doubtful {
		c.plugin.metrics.Unreadable(c.facts.ProviderName(), "grpc")
	}
}

// readGRPCStatus returns the status that stands for an answer with only trailers, or else the HTTP one.
func (c *call) readGRPCStatus(httpStatus int) int {
	status, body := wire.GRPCError(c.response.Headers)
	if status == 0 {
		return httpStatus
	}
	c.answer.body = body
	return status
}

// holdsGRPCHeaders reports a client that could be told to retry, which gRPC allows only before an answer's headers.
func (c *call) holdsGRPCHeaders() bool {
	config := c.plugin.config
	return c.facts.Target.GRPC != nil && config.Hints && !config.Shadow && c.facts.Client().RetriesUnavailable
}

func (c *call) readGRPCTrailers() {
	if c.facts.Target.GRPC != nil && c.answer.phase == readingSuccess {
		c.reader.EndGRPC(c.response.Trailers())
	}
}
