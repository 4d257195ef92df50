package main

import (
	"context"
	"fmt"
	"time"

	"github.com/llmlimit/llmlimit/e2e/pooled"
	"github.com/llmlimit/llmlimit/e2e/rig"
)

// run is one row of the comparison.
type run struct {
	name     string
	replicas int
	// router holds LiteLLM's settings for this job.
	router rig.Object
	open   func() (pooled.Accounts, player, error)
}

type player func(ctx context.Context, urls []string) (result, error)

type result struct {
	pooled.Figures
	other string
}

func runs() []run {
	all := []run{
		spill("spill, nearly empty, 30 s", pooled.NearlyEmpty, 30*time.Second),
		// LiteLLM counts its own calls by the minute, which suits an account that starts unused.
		spill("spill, unused, 3 min", 0, 3*time.Minute),
	}
	for _, fault := range pooled.Faults {
		all = append(all, outage(fault))
	}
	return append(all, conversations("stored conversations", true), conversations("resent conversations", false))
}

func spill(name string, spent float64, duration time.Duration) run {
	return run{name, 1, spillSettings, func() (pooled.Accounts, player, error) {
		s, err := pooled.NewSpill(spent)
		if err != nil {
			return nil, nil, err
		}
		return s.Accounts, func(ctx context.Context, urls []string) (result, error) {
			f := s.Play(ctx, urls[0], duration)
			return result{f.Figures, fmt.Sprintf("first tier %.0f%% used", 100*f.Used)}, nil
		}, nil
	}}
}

func outage(fault pooled.Fault) run {
	return run{string(fault), 1, outageSettings, func() (pooled.Accounts, player, error) {
		o, err := pooled.NewOutage(fault)
		if err != nil {
			return nil, nil, err
		}
		return o.Accounts, func(ctx context.Context, urls []string) (result, error) {
			f, err := o.Play(ctx, urls[0])
			back := fmt.Sprintf("back in %.1f s", f.Return.Seconds())
			if f.Return == pooled.Never {
				back = "not back by the end"
			}
			return result{f.Figures, fmt.Sprintf("%d ms added; %s", f.Added.Milliseconds(), back)}, err
		}, nil
	}}
}

func conversations(name string, stored bool) run {
	return run{name, 2, conversationSettings, func() (pooled.Accounts, player, error) {
		c, err := pooled.NewConversations(stored)
		if err != nil {
			return nil, nil, err
		}
		c.Header = sessionHeader
		return c.Accounts, func(ctx context.Context, urls []string) (result, error) {
			f := c.Play(ctx, urls...)
			return result{f.Figures, fmt.Sprintf("%.0f%% of the cache hits; %.0f%% of calls at the least used account", 100*f.Hits, 100*f.Least)}, nil
		}, nil
	}}
}
