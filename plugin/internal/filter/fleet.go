package filter

import (
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
)

// link is the plugin as its fleet sees it.
type link struct {
	*telemetry.Fleet
	plugin  *plugin
	headers wire.Headers
}

func newLink(p *plugin) *link {
	return &link{p.metrics.Fleet(p.config), p, wire.Headers{
		{":method", "POST"}, {":path", fleet.Path}, {":authority", p.config.Fleet.Authority},
		{"content-type", "application/grpc"}, {"te", "trailers"},
	}}
}

func (l *link) Call(frame []byte, timeout time.Duration) (token uint32, ok bool) {
	return l.plugin.host.Call(l.plugin.config.Fleet.Cluster, l.headers, frame, timeout)
}

func (l *link) Wake(at, now time.Duration) { l.plugin.WakeAt(at, now) }

func (l *link) Leased(queueID state.ID, now time.Duration) {
	l.plugin.admitter.Nudge(queueID, now)
	l.plugin.tend(now)
}

// OnAnswer implements abi.Caller.
func (p *plugin) OnAnswer(token uint32, size int) {
	defer p.rescue()
	headers, body := p.host.Answer(size)
	// A gRPC error has no body. Envoy's own replies to a gRPC call take that form too.
	const maxDetail = 200
	detail := headers.Get("grpc-message")
	if detail != "" {
		detail = strconv.Quote(detail[:min(len(detail), maxDetail)])
	}
	p.fleet.Answered(token, body, detail, p.host.Uptime())
}
