package main

import (
	"bytes"
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/setup"
)

// keepReloading gives the proxy each valid change of its files, until stop is called.
func (o *serveOptions) keepReloading(ctx context.Context, watcher *setup.Watcher, first *setup.Loaded, proxy *host.Proxy, logger *log.Logger) (stop func()) {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	running := first.JSON
	reload := func(loaded *setup.Loaded, err error) {
		if err == nil && bytes.Equal(loaded.JSON, running) {
			logger.Print("the files give the policy that is already running")
			return
		}
		if err == nil && loaded.Config.Fleet.Enabled() {
			err = o.checkRateLimit(true)
		}
		if err == nil && o.simulated && len(loaded.Config.Pools) > 0 {
			err = errors.New("start serve again to use pools: it would send their callers' other calls to the simulated provider")
		}
		if err == nil {
			err = proxy.Reload(string(loaded.JSON))
		}
		if err != nil {
			logger.Print("keeping the old configuration: ", err)
			return
		}
		running = loaded.JSON
		logger.Print("reloaded the configuration")
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { watcher.Run(ctx, first, hangUp, reload) })
	return func() {
		cancel()
		watching.Wait()
		signal.Stop(hangUp)
	}
}
