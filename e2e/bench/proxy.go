package main

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// proxy is a setup that is running: a proxy, and any helpers.
type proxy struct {
	setup
	dir, url     string
	upstream     *upstream
	upstreamPort int
	startUp      time.Duration
	// stat reads Envoy's statistics, and is nil for serve.
	stat      func(pattern string) (int, error)
	processes []*rig.Process
	clusters  []rig.Object
	redis     string
	// keysUsed is where the next run's turn of keys starts.
	keysUsed int
}

// tool returns the installed copy of a program, or else leaves it to the PATH.
func tool(name string) string {
	if path, err := exec.LookPath(rig.Path(".tools", "bench", "bin", name)); err == nil {
		return path
	}
	return name
}

func inEnvoy(workers int, filters func(*proxy) (rig.Listener, error)) func(*proxy) error {
	return func(p *proxy) error {
		listener, err := filters(p)
		if err != nil {
			return err
		}
		listener.Name = "bench"
		p.clusters = append(p.clusters, rig.Cluster(listener.Name, p.upstreamPort, false))
		began := time.Now()
		envoy, err := rig.Newest().Start(p.dir, rig.Bootstrap(listener, p.clusters...), workers)
		if err != nil {
			return err
		}
		p.startUp, p.stat, p.processes = time.Since(began), envoy.Stat, append(p.processes, envoy.Process)
		p.url, err = envoy.URL(listener.Name)
		return err
	}
}

func inServe(config rig.Object, flags ...string) func(*proxy) error {
	return func(p *proxy) error {
		began := time.Now()
		process, url, err := rig.StartServe(p.dir, config, p.upstreamPort, flags...)
		if err == nil {
			p.startUp, p.url, p.processes = time.Since(began), url, append(p.processes, process)
		}
		return err
	}
}

func (p *proxy) startHelper(cmd *exec.Cmd, port int) error {
	cmd.Dir = p.dir
	helper, err := rig.Run(cmd, p.dir)
	if err != nil {
		return err
	}
	p.processes = append(p.processes, helper)
	return helper.AwaitPort(port)
}

func (p *proxy) stop() {
	for _, process := range p.processes {
		process.Stop()
	}
}

// verify makes one call, and checks that it arrives whole and that the setup counts it.
func (p *proxy) verify(c call) error {
	before, err := p.counted()
	if err != nil {
		return err
	}
	request := rig.Request{Host: c.host, Path: c.path, Header: c.headers("sk-" + c.name), Body: c.body}
	got, want := rig.Send(p.url, request), c.answer.tokens
	if c.refusedBy == "local" && got.Status == http.StatusOK { // that was the day's only call
		got = rig.Send(p.url, request)
	} else if c.refusedBy == "local" {
		want = 0
	}
	sent, word := string(c.answer.body()), "word "
	// A peer may write the events anew.
	whole := got.Body == sent || p.kind == peer && strings.Count(got.Body, word) == strings.Count(sent, word)
	if got.Err != nil || got.Status != c.status() || c.refusedBy == "" && !whole {
		return errors.Join(fmt.Errorf("a wrong answer: %d, %.300q", got.Status, got.Body), got.Err)
	}
	if p.kind == reference || p.stat == nil || c.refusedBy == "upstream" {
		return nil
	}
	var after int
	if !rig.Await(func() bool { after, err = p.counted(); return err != nil || after-before == want }) {
		return fmt.Errorf("the call was counted as %d tokens, not %d", after-before, want)
	}
	return err
}

// counted returns the tokens that the setup has counted.
func (p *proxy) counted() (int, error) {
	if p.kind == peer {
		return p.chargedTokens()
	}
	return p.statistic(`^wasmcustom\.llmlimit_tokens_total`)
}

func (p *proxy) statistic(pattern string) (int, error) {
	if p.stat == nil {
		return 0, nil
	}
	return p.stat(pattern)
}

// memory returns the resident size of the proxy and its helpers, in bytes.
func (p *proxy) memory() (total int64, err error) {
	for _, process := range p.processes {
		size, err := process.Memory()
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}
