package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

type serveOptions struct {
	sources
	listen, metrics, upstream, rateLimit, state string
	workers                                     int
	grace                                       time.Duration
	simulated                                   bool // upstream is the simulated provider
}

func newServeCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the filter as a reverse proxy, without Envoy",
		Long: `Runs the module that Envoy would run, on wazero, in front of one upstream or of the
configuration's pools. Give clients its address in place of the provider's. A path
in the upstream's URL goes in front of each request's path.

Pools read their vendor keys from this process's environment. A call that no pool
takes goes to --upstream, or else gets 404.

It reloads the configuration and the policy when their files change, or on SIGHUP,
and keeps its counts. With --state they also outlive a restart.

Prometheus metrics are at /metrics, and "llmlimit status" shows the buckets. Both name
each tenant's spend, so they answer only this machine unless --metrics gives them an address.

With no --upstream and no pools it runs in front of a simulated provider, to try things out.`,
		Example: `  llmlimit serve
  llmlimit serve --upstream https://api.openai.com --config limits.yaml
  llmlimit serve --config pools.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.serve(cmd) },
	}
	o.addFlags(cmd)
	cmd.Flags().StringVar(&o.listen, "listen", "127.0.0.1:10000", "`ADDR` to listen on, for plain HTTP/1 and HTTP/2")
	cmd.Flags().StringVar(&o.upstream, "upstream", "", "the provider's `URL` (default: only the pools, or else a simulated provider)")
	cmd.Flags().StringVar(&o.metrics, "metrics", "", "serve the metrics and the status at `ADDR` only, to anyone who can reach it")
	cmd.Flags().StringVar(&o.state, "state", "", "keep counts and budgets in `FILE`, across a restart or a crash")
	cmd.Flags().StringVar(&o.rateLimit, "ratelimit", "", "`HOST:PORT` of the gRPC rate limit service, if the configuration has fleet")
	cmd.Flags().IntVar(&o.workers, "workers", 0, "how many VMs to run (default: one for each CPU)")
	cmd.Flags().DurationVar(&o.grace, "grace", 25*time.Second, "how long calls in flight may go on after SIGINT or SIGTERM")
	return cmd
}

const metricsPath = "/metrics"

const simulatedHelp = `
The upstream is a simulated provider with a low rate limit. Try this a few times:

  curl -i http://%s/v1/chat/completions -H 'authorization: Bearer demo' \
    -d '{"model":"gpt-4o","messages":[{"role":"user","content":"Hello"}]}'

Watch x-ratelimit-remaining-requests fall, until a call is held or refused. To see
a refusal at once, set the model to simulate-throttle, simulate-quota,
simulate-overload, simulate-oversize or simulate-acceleration. Ctrl-C stops.

`

const upstreamHelp = `
Give your SDK http://%[1]s in place of the provider's address, or try:

  curl -i http://%[1]s/v1/chat/completions -H "authorization: Bearer $API_KEY" \
    -H 'content-type: application/json' \
    -d '{"model":"MODEL","messages":[{"role":"user","content":"Hello"}]}'

`

const poolsHelp = `
Give your SDK http://%[1]s in place of the provider's address, and a team key, or try:

  curl -i http://%[1]s/v1/chat/completions -H "authorization: Bearer $TEAM_KEY" \
    -H 'content-type: application/json' \
    -d '{"model":"MODEL","messages":[{"role":"user","content":"Hello"}]}'

`

func (o *serveOptions) serve(cmd *cobra.Command) error {
	o.KeepsState = cmd.Flags().Changed("state")
	if err := refuseEmptyFlags(cmd, "state"); err != nil {
		return err
	}
	watcher := setup.Watch(o.Sources)
	loaded, err := o.load(cmd)
	if err != nil {
		return err
	}
	if err := o.checkRateLimit(loaded.Config.Fleet.Enabled()); err != nil {
		return err
	}
	listener, err := listen("--listen", o.listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	metricsListener, sharedPath := listener, metricsPath
	if cmd.Flags().Changed("metrics") {
		if metricsListener, err = listen("--metrics", o.metrics); err != nil {
			return err
		}
		defer func() { _ = metricsListener.Close() }()
		sharedPath = ""
	}
	// Not by its value: an unset shell variable must not send real clients to the simulation.
	given, pools := cmd.Flags().Changed("upstream"), loaded.Config.Pools
	help := upstreamHelp
	switch {
	case given && o.upstream == "":
		return errors.New("the upstream must be a URL with http:// or https:// and a host, but --upstream is empty")
	case len(pools) > 0:
		help = poolsHelp
	case !given:
		help, o.simulated = simulatedHelp, true
		var stop func()
		if o.upstream, stop, err = simulateProvider(); err != nil {
			return err
		}
		defer stop()
	}

	log.SetOutput(io.Discard) // net/http would quote an upstream's stray bytes there, which may hold a key
	logger := log.New(cmd.ErrOrStderr(), "llmlimit: ", 0)
	proxy, err := host.NewProxy(cmd.Context(), host.ProxyConfig{
		Upstream: o.upstream, Plugin: string(loaded.JSON), Workers: o.workers, RateLimit: o.rateLimit, MetricsPath: sharedPath,
		StateFile: o.state, Getenv: os.Getenv, OnProgress: announceProgress(cmd),
		OnLog: func(line host.Log) {
			if line.Level >= host.Warn {
				logger.Print(time.Now().Format(time.DateTime), " ", line)
			}
		},
	})
	if cmd.Context().Err() != nil {
		return nil // stopped while starting
	}
	if err != nil {
		return err
	}
	defer proxy.Close()
	defer o.keepReloading(cmd.Context(), watcher, loaded, proxy, logger)()
	if metricsListener != listener {
		routes := http.NewServeMux()
		routes.HandleFunc("GET "+metricsPath, proxy.ServeMetrics)
		routes.HandleFunc("GET "+host.StatusPath, proxy.ServeStatus)
		defer serveAside(metricsListener, routes)()
	}

	logger.Printf("metrics are at http://%s%s", metricsListener.Addr(), metricsPath)
	logger.Printf("listening on http://%s, in front of %s", listener.Addr(), o.fronted(pools))
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), help, listener.Addr())
	defer context.AfterFunc(cmd.Context(), func() { logger.Print("stopping once the calls in flight have ended") })()
	return proxy.Serve(cmd.Context(), listener, o.grace)
}

// fronted names all that calls can go to.
func (o *serveOptions) fronted(pools []*policy.Pool) string {
	var names []string
	for _, p := range pools {
		names = append(names, "the pool "+p.Name)
	}
	if o.upstream != "" {
		names = append(names, o.upstream)
	}
	return strings.Join(names, ", ")
}

// checkRateLimit keeps a fleet's limits from being counted here alone.
func (o *serveOptions) checkRateLimit(fleet bool) error {
	switch _, port, err := net.SplitHostPort(o.rateLimit); {
	case fleet && o.rateLimit == "":
		return errors.New("the configuration has fleet, so give the rate limit service's address, as in --ratelimit 127.0.0.1:8081")
	case o.rateLimit == "":
		return nil
	case !fleet:
		return errors.New("--ratelimit has no use unless the configuration has fleet, as in `fleet: {cluster: ratelimit}`")
	case err != nil || port == "" || strings.ContainsAny(o.rateLimit, "/@"):
		return errors.New("--ratelimit must be a host and a port, such as 127.0.0.1:8081")
	}
	return nil
}

// listen takes a bare port to mean loopback.
func listen(flag, address string) (net.Listener, error) {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		address = "127.0.0.1:" + address
	}
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
		return nil, errors.New(flag + " must be a host and a port, such as 127.0.0.1:10000")
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; choose another address with %s", address, flag)
	}
	return listener, err
}

func simulateProvider() (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, fmt.Errorf("start the simulated provider: %w", err)
	}
	return "http://" + listener.Addr().String(), serveAside(listener, provider.New(provider.Demo())), nil
}

// serveAside runs a server that has no calls worth waiting for when it stops.
func serveAside(listener net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}
