// Package filter connects the host's callbacks to the packages that do the work:
//
//	exchange    pauses, edits and answers a stream, by Envoy's rules
//	admission   reserves and settles a call against the limits and pacing
//	pool        chooses a call's upstream
//	advice      works out what a refused caller is told
//	telemetry   writes metrics and log fields
//	monitor     gathers the status
//
// It also reads the configuration, runs the tick, and keeps panics from escaping.
// It must not import host, OPA or anything that needs more of WASI than Envoy has.
package filter

import (
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/monitor"
	"github.com/llmlimit/llmlimit/plugin/internal/pool"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

type vm struct {
	types.DefaultVMContext
	host    abi.Host
	metrics *telemetry.Metrics
}

// New returns the filter for a host.
func New(host abi.Host) types.VMContext { return &vm{host: host, metrics: telemetry.New(host)} }

func (v *vm) NewPluginContext(uint32) types.PluginContext {
	return &plugin{
		host: v.host, metrics: v.metrics, info: telemetry.Info{Metrics: v.metrics},
		tickAt: bucket.Forever, logged: map[string]bool{},
	}
}

// plugin is one configuration of the filter, on one worker.
type plugin struct {
	types.DefaultPluginContext
	host    abi.Host
	metrics *telemetry.Metrics
	info    telemetry.Info
	config  *policy.Config
	worker  *exchange.Worker

	// These are nil in a holder, and the last two also without their sections.
	engine   *policy.Engine
	admitter *admission.Admitter
	fleet    *fleet.Fleet
	pools    *pools
	// monitor is nil unless someone may ask for the status, in which instance and policyHash go.
	monitor              *monitor.Monitor
	statusRequests       []statusRequest
	instance, policyHash string

	// holdsSuccesses means that a 200 is held until its first content, since policy may replace it.
	holdsSuccesses bool
	retries        retryBudget
	tickAt         time.Duration
	// idle are finished calls, kept so that a usual request allocates little.
	idle   []*call
	logged map[string]bool
	record runningRecord
}

func (p *plugin) OnPluginStart(size int) (outcome types.OnPluginStartStatus) {
	defer func() {
		if cause := recover(); cause != nil {
			p.fail(cause)
			outcome = types.OnPluginStartStatusFailed
		}
	}()
	return types.OnPluginStartStatus(p.load(size))
}

func (p *plugin) configure(text []byte) (err error) {
	if p.config, err = policy.ParseConfig(text); err != nil {
		return err
	}
	p.worker = exchange.NewWorker(p.host, p, p.config.Role == policy.RoleHolder || p.config.Role == policy.RoleReader)
	if p.config.Role == policy.RoleHolder {
		return nil
	}
	startedAt, noStateFile := strconv.ParseInt(string(p.host.Property(status.KeepsStateProperty)), 10, 64)
	p.config.KeepsState = noStateFile == nil
	if p.engine, err = policy.NewEngine(p.config, environment{p}); err != nil {
		return err
	}
	if futile := p.engine.FutilePattern(); futile != nil {
		p.Warn("configuration: " + futile.Error())
	}
	keys, err := pool.ReadKeys(p.config.Pools, syscall.Getenv)
	if err != nil {
		return err
	}
	p.holdsSuccesses = !p.config.Shadow && (p.config.StreamErrors || p.engine.Overrides("status"))
	p.retries = maxRetryBudget
	p.policyHash = p.engine.PolicyHash()
	p.metrics.Start()
	p.InstallFound()
	space, now := state.Open(p.host, p.config.Name, p.metrics.StateEvent), p.host.Uptime()
	if p.config.Fleet.Enabled() {
		p.fleet = fleet.New(space, &p.config.Fleet, p.config.Capacity, newLink(p), now, p.host.Now())
	}
	var router *pool.Router
	if len(p.config.Pools) > 0 {
		router = pool.NewRouter(space)
		p.pools = &pools{router, keys, p.engine.AdmissionVariesByUpstream()}
		p.metrics.StartPools(p.config.Pools)
	}
	p.admitter = admission.New(p.config, p.engine.Overrides("limits"), space, p.fleet, p.metrics)
	p.admitter.Ledger().LoadedAt, p.admitter.Ledger().StartedAt = now, time.Duration(startedAt)
	if p.config.Status.Enabled() || p.host.Property(status.ServedProperty) != nil {
		p.monitor = monitor.New(space, p.admitter, router, p.metrics)
		p.instance = strconv.FormatUint(space.Hash(state.ID{}).ID()[0]>>32, 16)
	}
	p.tend(now) // this VM may be replacing one that died
	return nil
}

// InstallFound implements exchange.Plugin.
func (p *plugin) InstallFound() {
	p.info.Announce(p.config.Name, p.policyHash, p.worker.Install())
}

func (p *plugin) NewHttpContext(id uint32) types.HttpContext {
	if p.config.Role == policy.RoleHolder {
		return newHolder(p, id)
	}
	return &stream{plugin: p, id: id}
}

// OnDrain implements abi.Drainer. The calls that wait are refused from the next ticks, and no more are held.
func (p *plugin) OnDrain() {
	defer p.rescue()
	if p.admitter != nil {
		p.admitter.Drain(p.host.Uptime())
	}
}

// OnPluginDone runs once a replaced plugin's last stream has ended.
func (p *plugin) OnPluginDone() bool {
	attempt(p.clearRunning)
	attempt(p.info.Withdraw)
	if p.fleet != nil {
		attempt(func() { p.fleet.Leave(p.host.Uptime()) })
	}
	return true
}

// Warn implements exchange.Plugin.
func (p *plugin) Warn(message string) { p.logOnce(abi.LogWarn, message) }

// logOnce keeps a fault that every call meets from flooding the log.
func (p *plugin) logOnce(level abi.LogLevel, message string) {
	const maxMessages = 100
	if p.logged[message] || len(p.logged) >= maxMessages {
		return
	}
	p.logged[message] = true
	p.host.Log(level, "llmlimit: "+message)
}

// environment is the host as the policy sees it.
type environment struct{ *plugin }

func (e environment) Property(path ...string) string {
	return string(e.host.Property(strings.Join(path, "\x00")))
}

func (e environment) Now() time.Time { return e.host.Now() }

func (e environment) PolicyError(err error) {
	e.metrics.Fault("policy")
	e.Warn("policy error: " + err.Error())
}
