package host

import (
	"errors"
	"fmt"
)

// Reload gives new calls to new VMs with another configuration, over the same counts
// and metrics. Calls in flight finish on the old VMs. After an error the old
// configuration stays on every worker.
func (p *Proxy) Reload(plugin string) error {
	p.reloading.Lock()
	defer p.reloading.Unlock()
	found, err := readPools(plugin, p.getenv)
	if err != nil {
		return err
	}
	if len(found.upstreams) == 0 && p.upstream.Host == noAuthority {
		return fmt.Errorf("the configuration has no pools, so %w", errUpstreamURL)
	}
	next := blueprint{configurations: [][]byte{[]byte(plugin)}, pools: found}
	chains := make([]*chain, len(p.threads))
	for i, t := range p.threads {
		err := errors.New("internal error while starting a VM") // unless do returns as it should
		t.do(func() { chains[i], err = t.worker.newChain(next) })
		if err != nil {
			for j, started := range chains[:i] {
				p.threads[j].do(started.close)
			}
			return err
		}
	}
	for i, t := range p.threads {
		t.do(func() { t.worker.adopt(chains[i]) })
	}
	return nil
}
