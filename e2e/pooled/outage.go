package pooled

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// Fault is a way for an account to fail.
type Fault string

// The faults.
const (
	OutOfMoney Fault = "out of money"
	Overloaded Fault = "overloaded"
	Refusing   Fault = "refusing connections"
	Resetting  Fault = "resetting connections"
)

// Faults are all of them.
var Faults = []Fault{OutOfMoney, Overloaded, Refusing, Resetting}

// An outage's timeline. The fault lasts long enough for probes to reach their longest gap.
const (
	outageRate                           = 10
	beforeFault, duringFault, afterFault = 2 * time.Second, 12 * time.Second, 16 * time.Second
)

// Outage is steady load on three equal accounts, of which the first fails for a while.
type Outage struct {
	simulated
	fault Fault
}

// OutageFigures are an Outage's.
type OutageFigures struct {
	Figures
	// Added is the latency beyond the account's own, at the 99th percentile.
	Added time.Duration
	// Return is the time from the recovery until the account has served 4 of 20 calls in a row, or Never.
	Return time.Duration
}

// Never is the Return of an account that got too few calls before the run ended.
const Never = time.Hour

// NewOutage opens the run's accounts.
func NewOutage(fault Fault) (*Outage, error) {
	s, err := openSimulated(provider.Config{})
	return &Outage{s, fault}, err
}

// Play makes the calls through a gateway.
func (o *Outage) Play(ctx context.Context, url string) (OutageFigures, error) {
	var recovered time.Time
	ended := make(chan error)
	go func() {
		time.Sleep(beforeFault)
		err := o.setFailing(true)
		time.Sleep(duringFault)
		err = errors.Join(err, o.setFailing(false))
		recovered = time.Now()
		ended <- err
	}()
	f, added := o.steadily(ctx, url, outageRate, beforeFault+duringFault+afterFault)
	err := <-ended
	return OutageFigures{f, added, o.returnAfter(recovered)}, err
}

func (o *Outage) setFailing(failing bool) error {
	account, p := o.Accounts[0], o.providers[0]
	switch {
	case o.fault == Resetting:
		account.resetting.Store(failing)
	case o.fault == Refusing && failing:
		return account.socket.serve(nil)
	case o.fault == Refusing:
		return account.socket.serve(account)
	case !failing:
		p.TopUp()
		p.OverloadUntil(time.Time{})
	case o.fault == OutOfMoney:
		p.SpendQuota(0)
	default:
		p.OverloadUntil(time.Now().Add(time.Hour))
	}
	return nil
}

func (o *Outage) returnAfter(recovered time.Time) time.Duration {
	const enough, among = 4, 20
	var served []provider.Record
	for _, p := range o.providers {
		served = append(served, p.Records()...)
	}
	served = slices.DeleteFunc(served, func(r provider.Record) bool { return r.Refusal != "" || r.Arrived.Before(recovered) })
	slices.SortFunc(served, func(a, b provider.Record) int { return a.Arrived.Compare(b.Arrived) })
	var places []int
	for i, r := range served {
		if r.Key != rig.VendorKey(o.Accounts[0].Name) {
			continue
		}
		places = append(places, i)
		if len(places) >= enough && i-places[len(places)-enough] < among {
			return r.Arrived.Sub(recovered)
		}
	}
	return Never
}
