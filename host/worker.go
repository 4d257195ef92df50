package host

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// process is what the workers of one Envoy have in common. It is safe for
// concurrent use.
type process struct {
	config    Config
	engine    *engine
	shared    sharedData
	metrics   metricStore
	serving   bool                   // it is a Proxy's, with real traffic to look after
	service   func(*worker, callout) // nil if there is none to call
	onLog     func(Log)
	onFailure func(error)
}

func newProcess(ctx context.Context, c Config) (*process, error) {
	e, err := engineFor(ctx, c.Module, c.OnProgress)
	return &process{config: c, engine: e}, err
}

// worker is one of Envoy's threads. Only its loop may touch it.
type worker struct {
	process   *process
	loop      *loop
	clock     clock
	random    *rand.Rand
	chains    []*chain // the last takes new streams; the others are draining
	loading   bool     // a VM that dies now is reported as a failed load
	closed    bool
	stackUsed int
}

func newWorker(p *process, l *loop, c clock, source rand.Source) *worker {
	return &worker{process: p, loop: l, clock: c, random: rand.New(source)}
}

// blueprint is all that a chain is built from.
type blueprint struct {
	configurations [][]byte
	pools          // only a Proxy's has upstreams
}

// chain is a worker's filters under one configuration, the client's end first.
type chain struct {
	blueprint
	worker  *worker
	plugins []*plugin
	built   time.Duration
	streams int
}

// plugin is a root context.
type plugin struct {
	scope
	vm            *vm
	configuration []byte // readable only during proxy_on_configure
	period        time.Duration
	ticker        timer
}

// loadAll gives every worker a new chain, or none of them.
func loadAll(workers []*worker, b blueprint) error {
	var chains []*chain
	for _, w := range workers {
		c, err := w.newChain(b)
		if err != nil {
			for _, c := range chains {
				c.close()
			}
			return err
		}
		chains = append(chains, c)
	}
	for _, c := range chains {
		c.worker.adopt(c)
	}
	return nil
}

func (w *worker) newChain(b blueprint) (*chain, error) {
	w.loading = true
	defer func() { w.loading = false }()
	c := &chain{worker: w, blueprint: b, built: w.clock.elapsed()}
	for _, configuration := range b.configurations {
		if err := c.addPlugin(configuration); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *chain) addPlugin(configuration []byte) (err error) {
	p := &plugin{}
	if len(c.plugins) > 0 && c.worker.process.config.Install == PairInOneVM {
		p.vm = c.plugins[0].vm
	} else if p.vm, err = newVM(c.worker, c.env); p.vm == nil {
		return err
	}
	p.plugin, p.ticker = p, c.worker.clock.newTimer(p.tick)
	c.plugins = append(c.plugins, p)
	p.vm.register(&p.scope)
	p.vm.call(onContextCreate, &p.scope, 0, 0)
	accepted := p.accepts(onVMStart, nil) && p.accepts(onConfigure, configuration)
	switch {
	case p.vm.failure != nil:
		return fmt.Errorf("the module died while starting: %w", p.vm.failure)
	case !accepted:
		return p.vm.explain(errors.New("the module refused its configuration"))
	}
	return nil
}

func (p *plugin) accepts(e export, configuration []byte) bool {
	p.configuration = configuration
	result, _ := p.vm.call(e, &p.scope, len(configuration), 0)
	p.configuration = nil
	return result != 0 || p.vm.exports[e] == nil
}

func (p *plugin) tick() {
	p.vm.call(onTick, &p.scope, 0, 0)
	p.setPeriod(p.period)
}

// setPeriod starts the period afresh, even if it has not changed.
func (p *plugin) setPeriod(period time.Duration) {
	p.period = period
	if period > 0 && p.vm.failure == nil {
		p.ticker.Reset(period)
	} else {
		p.ticker.Stop()
	}
}

func (w *worker) adopt(c *chain) {
	w.chains = append(w.chains, c)
	w.loop.post(w)
}

// run shuts down the old chains that have drained.
func (w *worker) run() {
	for i := len(w.chains) - 2; i >= 0; i-- {
		if c := w.chains[i]; c.streams == 0 {
			w.chains = slices.Delete(w.chains, i, i+1)
			for _, p := range c.plugins {
				p.vm.call(onDone, &p.scope, 0, 0)
				p.vm.call(onDelete, &p.scope, 0, 0)
			}
			c.close()
		}
	}
}

// drain tells every plugin that the proxy is shutting down.
func (w *worker) drain() {
	for _, c := range w.chains {
		for _, p := range c.plugins {
			p.vm.call(onDrain, &p.scope, 0, 0)
		}
	}
}

// current returns the chain that takes new streams.
func (w *worker) current() *chain { return w.chains[len(w.chains)-1] }

const reloadBackOff = time.Second

// chainForStream rebuilds a chain with a dead VM, if the policy says to.
func (w *worker) chainForStream() *chain {
	c := w.current()
	dead := slices.ContainsFunc(c.plugins, func(p *plugin) bool { return p.vm.failure != nil })
	if dead && w.process.config.OnFailure == FailReload && !w.closed && w.clock.elapsed()-c.built >= reloadBackOff {
		rebuilt, err := w.newChain(c.blueprint)
		if err != nil {
			c.built = w.clock.elapsed()
			w.process.onFailure(err)
			return c
		}
		w.adopt(rebuilt)
		return rebuilt
	}
	return c
}

func (c *chain) streamEnded() {
	c.streams--
	if c.streams == 0 && len(c.worker.chains) > 1 {
		c.worker.loop.post(c.worker)
	}
}

// lost deals with a VM's death.
func (w *worker) lost(v *vm) {
	w.process.onFailure(fmt.Errorf("the filter's VM died: %w", v.failure))
	if !w.process.serving {
		return
	}
	// Unlike Envoy, the proxy lets every stream go on without the filter.
	w.loop.post(taskFunc(func() {
		for _, s := range v.scopes {
			if s.filter != nil {
				s.filter.letGo()
			}
		}
	}))
}

func (c *chain) close() {
	for _, p := range c.plugins {
		p.ticker.Stop()
		p.vm.close()
	}
}

func (w *worker) close() {
	w.closed = true
	for _, c := range w.chains {
		c.close()
	}
}
