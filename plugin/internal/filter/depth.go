package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// A VM that dies cannot take its waiting calls out of llmlimit_queue_depth. So each
// worker's part is also in shared data, and whoever finds a dead one's takes it out.

var waitingTally = state.ID{0, 2}

const depthAuditInterval = 5 * time.Second

// depthAudit is when a worker next looks for the parts of dead workers.
type depthAudit struct {
	at time.Duration
	// watching means that others had calls waiting, so a tick must look again. Otherwise only a call does.
	watching bool
}

func (p *plugin) enqueued(now time.Duration) {
	p.metrics.add(&p.metrics.queueDepth, p.ledger.Count(waitingTally, 1, now))
}

func (p *plugin) dequeued(waited, now time.Duration) {
	p.metrics.add(&p.metrics.queueDepth, p.ledger.Count(waitingTally, -1, now))
	p.metrics.record(&p.metrics.queueWait, waited.Milliseconds())
}

// auditDepth looks if that is due, and returns when a tick must next call it.
func (p *plugin) auditDepth(now time.Duration) time.Duration {
	a := &p.depthAudit
	if now >= a.at {
		dead, others := p.ledger.DropDead(waitingTally, now)
		p.metrics.add(&p.metrics.queueDepth, -dead)
		*a = depthAudit{at: now + depthAuditInterval, watching: others > 0}
	}
	if a.watching {
		return a.at
	}
	return bucket.Forever
}
