// Package filter is the life of a stream: it admits the request, observes the
// response, and settles what the call cost.
//
// It is the only package that drives the host, and it does so through abi.Host.
// It must not import host, OPA or anything that needs more of WASI than Envoy has.
package filter

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

type vm struct {
	types.DefaultVMContext
	host abi.Host
	// Plugins in one VM share metric ids, which the host never frees.
	metrics *metrics
}

// New returns the filter for a host.
func New(host abi.Host) types.VMContext {
	return &vm{host: host, metrics: newMetrics(host)}
}

func (v *vm) NewPluginContext(uint32) types.PluginContext {
	return &plugin{host: v.host, metrics: v.metrics, tickAt: bucket.Forever, troubled: map[string]trouble{}, logged: map[string]bool{}}
}

// plugin is one configuration of the filter, on one worker.
type plugin struct {
	types.DefaultPluginContext
	host    abi.Host
	metrics *metrics

	config *policy.Config
	engine *policy.Engine
	space  *state.Space
	ledger *limit.Ledger
	pacer  *pace.Pacer // nil when pacing is off, and in shadow
	queue  *gate.Queue
	fleet  *fleet.Fleet // nil without a fleet section

	// These are opened on first use.
	receiptTable, serverTable *state.Table

	install install
	info    info
	// guards means that a 200 is held until its first content, since policy may replace it.
	guards bool
	// draining means that the proxy is shutting down, so no call may wait.
	draining bool
	// retryBalance is how many retries inside the proxy the budget has left.
	retryBalance float64
	// holds are the pauses that a tick ends at their deadline.
	holds  holds
	tickAt time.Duration
	// waiters are the calls in the queue, by stream.
	waiters    map[uint32]*call
	depthAudit depthAudit
	// idle are finished calls, kept so that a usual request allocates little.
	idle []*call
	// applying is room for the limits of the call being admitted.
	applying []*policy.Limit
	// spilled is the bytes of request bodies that are kept in the VM.
	spilled int
	// troubled is by key digest.
	troubled map[string]trouble
	logged   map[string]bool

	incumbent incumbent
}

func (p *plugin) OnPluginStart(size int) (status types.OnPluginStartStatus) {
	defer func() {
		if cause := recover(); cause != nil {
			p.fail(cause)
			status = types.OnPluginStartStatusFailed
		}
	}()
	if !p.load(size) {
		return types.OnPluginStartStatusFailed
	}
	return types.OnPluginStartStatusOK
}

func (p *plugin) configure(text []byte) (err error) {
	if p.config, err = policy.ParseConfig(text); err != nil {
		return err
	}
	if p.config.Role == policy.RoleHolder {
		return nil
	}
	if p.engine, err = policy.NewEngine(p.config, environment{p}); err != nil {
		return err
	}
	if futile := p.engine.FutilePattern(); futile != nil {
		p.logOnce(abi.LogWarn, "configuration: "+futile.Error())
	}
	p.space = state.Open(p.host, p.config.Name, p.metrics.stateEvent)
	p.ledger = limit.NewLedger(p.space, p.config.Capacity)
	p.waiters = map[uint32]*call{}
	p.openQueue()
	p.guards = !p.config.Shadow && (p.config.StreamErrors || p.engine.Overrides("status"))
	if p.config.Pacing.Enabled && !p.config.Shadow {
		p.pacer = pace.New(p.space, p.config.Pacing.MaxHold)
	}
	p.retryBalance = maxRetryBalance
	if p.config.Role == policy.RoleReader {
		p.install = installPair
	}
	p.metrics.start()
	p.announce()
	now := p.host.Uptime()
	p.wakeAt(p.auditDepth(now), now) // this VM may be replacing one that died
	if p.config.Fleet.Enabled() {
		p.joinFleet()
	}
	return nil
}

func (p *plugin) openQueue() {
	p.queue = gate.NewQueue(p.space, gate.Bounds(p.config.Queue))
	p.queue.Crowded = p.crowded
}

func (p *plugin) NewHttpContext(id uint32) types.HttpContext {
	if p.config.Role == policy.RoleHolder {
		return newHolder(p, id)
	}
	return &stream{plugin: p, id: id}
}

// logOnce keeps a fault that every call meets from flooding the log.
func (p *plugin) logOnce(level abi.LogLevel, message string) {
	const maxMessages = 100
	if p.logged[message] || len(p.logged) >= maxMessages {
		return
	}
	p.logged[message] = true
	p.host.Log(level, "llmlimit: "+message)
}

// number reads an integer property, or returns 0.
func (p *plugin) number(path string) int64 {
	if value := p.host.Property(path); len(value) == 8 {
		return int64(binary.LittleEndian.Uint64(value))
	}
	return 0
}

// environment is the host as the policy sees it.
type environment struct{ *plugin }

func (e environment) Property(path ...string) string {
	return string(e.host.Property(strings.Join(path, "\x00")))
}

func (e environment) Now() time.Time { return e.host.Now() }

func (e environment) PolicyError(err error) {
	e.metrics.fault("policy")
	e.logOnce(abi.LogWarn, "policy error: "+err.Error())
}
