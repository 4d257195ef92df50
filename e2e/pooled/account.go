// Package pooled plays the runs by which a pool is judged: real SDKs, through any gateway, at three
// simulated accounts on loopback. It must not import any part of the filter.
package pooled

import (
	"net/http"
	"sync/atomic"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// Model is what every call asks for.
const Model = "gpt-4o"

// Account is one upstream of the pool.
type Account struct {
	// Name is one of rig.Vendors, and the account takes only that vendor's key.
	Name string
	// Tier counts from 1. RPM is the account's limit, or 0, for a gateway that must be told.
	Tier int
	RPM  int64

	handler   http.Handler
	socket    *socket
	resetting atomic.Bool
	resets    atomic.Int64
}

// Port is on loopback.
func (a *Account) Port() int { return a.socket.port }

func (a *Account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case a.resetting.Load():
		a.resets.Add(1)
		reset(w)
	case r.Header.Get("authorization") != "Bearer "+rig.VendorKey(a.Name):
		http.Error(w, "this is not the account's key", http.StatusUnauthorized)
	default:
		a.handler.ServeHTTP(w, r)
	}
}

// Accounts are a run's upstreams.
type Accounts []*Account

// openAccounts starts an account in tier 1 for each handler.
func openAccounts(handlers ...http.Handler) (accounts Accounts, err error) {
	for i, handler := range handlers {
		a := &Account{Name: rig.Vendors[i], Tier: 1, handler: handler}
		a.socket, err = newSocket()
		if err == nil {
			accounts = append(accounts, a)
			err = a.socket.serve(a)
		}
		if err != nil {
			accounts.Close()
			return nil, err
		}
	}
	return accounts, nil
}

// Close frees the accounts' ports.
func (accounts Accounts) Close() {
	for _, a := range accounts {
		a.socket.close()
	}
}

// Config returns llmlimit's configuration for the accounts. It is told of no limit.
func (accounts Accounts) Config() rig.Object {
	var upstreams []rig.Object
	for _, a := range accounts {
		upstreams = append(upstreams, rig.With(rig.PoolUpstream(a.Name, a.Port()), rig.Object{"tier": a.Tier}))
	}
	return rig.PoolConfig(upstreams...)
}

// Ports is by name.
func (accounts Accounts) Ports() map[string]int {
	ports := map[string]int{}
	for _, a := range accounts {
		ports[a.Name] = a.Port()
	}
	return ports
}
