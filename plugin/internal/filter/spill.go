package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// A call can wait only while its whole body is held, and Envoy may hold only 32 KiB.
// So a body that may have to wait, but has yet to name its model, spills into the VM.
// It goes back to Envoy in one piece with its last chunk, whatever the buffer limit.
//
// Only a body callback can give bytes back. Trailers bring none, so a spill needs a
// content-length; and a tick cannot end it, so its deadline acts at the next chunk.

// maxSpilled bounds the spills of one worker together. A million tokens fit.
const maxSpilled = 4 << 20

// startSpill makes room for the rest of the body, from the current chunk on, if that is of use.
func (c *call) startSpill(size int, now time.Duration) bool {
	p, rest := c.plugin, c.length-c.read+int64(size)
	if c.length < 0 || rest > int64(maxSpilled-p.spilled) || !c.mayHaveToWait(now) || c.modelSoFar() != "" {
		return false
	}
	p.endHold(&c.requestHold)
	c.spill, c.gatherUntil = make([]byte, 0, rest), now+maxGatheringTime
	p.spilled += cap(c.spill)
	return true
}

// spillChunk takes the current chunk from Envoy.
func (c *call) spillChunk(size int) {
	spill := c.spill
	c.readBody(abi.Request, size, func(piece []byte) { spill = append(spill, piece...) })
	c.host.ReplaceBody(abi.Request, size, nil)
	c.spill = spill
}

// unspill puts any spill in front of the current chunk.
func (c *call) unspill() {
	if c.spill != nil {
		c.host.ReplaceBody(abi.Request, 0, c.spill)
		c.dropSpill()
	}
}

func (c *call) dropSpill() {
	c.plugin.spilled -= cap(c.spill)
	c.spill = nil
}
