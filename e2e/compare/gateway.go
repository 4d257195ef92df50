package main

import (
	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
)

type gateway struct {
	name  string
	start func(*deployment, run, pooled.Accounts) error
}

// deployment is a gateway's processes for one run.
type deployment struct {
	dir       string
	processes []*rig.Process
	// urls has one for each replica.
	urls []string
}

func (d *deployment) stop() {
	for _, p := range d.processes {
		p.Stop()
	}
}

func startServe(d *deployment, r run, accounts pooled.Accounts) error {
	for range r.replicas {
		process, url, err := rig.StartServe(d.dir, accounts.Config(), 0)
		if err != nil {
			return err
		}
		d.processes, d.urls = append(d.processes, process), append(d.urls, url)
	}
	return nil
}
