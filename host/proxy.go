package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	report "github.com/llmlimit/llmlimit/internal/status"
)

// ProxyConfig describes a Proxy.
type ProxyConfig struct {
	// Upstream is an http or https URL. Its path goes in front of each request's.
	// It takes the calls that no pool does. With pools it may be empty, and those calls get 404.
	Upstream string
	// Getenv, such as os.Getenv, is asked at each load for the variables that pools name in key_env.
	// The module gets no others. The default has none.
	Getenv func(name string) string
	// TLS is for an https upstream. The default trusts the system's roots.
	TLS *tls.Config
	// RateLimit is the HOST:PORT of the gRPC rate limit service for a fleet section.
	// Without it the service counts as down.
	RateLimit string
	// Workers is one for each CPU by default.
	Workers int
	// Module, Plugin and OnProgress are as in Config.
	Module     []byte
	Plugin     string
	OnProgress func(step string)
	// OnLog is given the module's lines and the proxy's own, from any goroutine.
	// The proxy's never hold a path, a query or a header's value.
	OnLog func(Log)
	// MetricsPath, if given, is a path at which the proxy answers a GET from its own machine as ServeMetrics does.
	// It then does the same at StatusPath, as ServeStatus does.
	MetricsPath string
	// StateFile, if given, keeps counts and budgets across a restart. It is locked until Close.
	StateFile string
}

// Proxy is a reverse proxy that runs the filter as the Flag install does, on the
// real clock. Bodies stream both ways, at the pace of the slower side.
//
// A call that a pool takes goes to its upstream's URL, and never to a host that a
// client names. If the filter asks for a failover, the proxy sends the call through it
// again, within [MaxFailovers] and [MaxFailoverBody].
//
// If a VM dies, its streams go on without the filter, and so do new ones on its
// worker until a second after it was built. Then it is rebuilt.
type Proxy struct {
	upstream    *url.URL // its host is noAuthority if there is none
	basePath    string
	getenv      func(name string) string
	transports  transports
	service     *remoteService // nil without ProxyConfig.RateLimit
	saver       *saver         // nil without ProxyConfig.StateFile
	threads     []*thread
	process     *process
	reloading   sync.Mutex
	metricsPath string
	turn        atomic.Uint64
	log         func(Log)
}

// NewProxy loads the module and starts its VMs. It opens no connection.
func NewProxy(ctx context.Context, c ProxyConfig) (*Proxy, error) {
	upstream, err := parseUpstream(c.Upstream)
	if err != nil {
		return nil, err
	}
	properties := Properties{report.ServedProperty: true}
	config, err := Config{
		Properties: properties,
		Module:     c.Module, OnProgress: c.OnProgress, Workers: cmp.Or(c.Workers, runtime.GOMAXPROCS(0)), OnFailure: FailReload,
	}.checked()
	if err != nil {
		return nil, err
	}
	shared, err := newProcess(ctx, config)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		upstream: upstream, basePath: strings.TrimRight(upstream.EscapedPath(), "/"),
		getenv: c.Getenv, transports: newTransports(c.TLS), log: c.OnLog,
		process: shared, metricsPath: c.MetricsPath,
	}
	if p.log == nil {
		p.log = func(Log) {}
	}
	shared.serving, shared.onLog = true, p.log
	shared.onFailure = func(err error) { p.log(Log{Error, "calls pass unfiltered until the VM is rebuilt: " + firstLine(err)}) }
	if c.RateLimit != "" {
		p.service = newRemoteService(c.RateLimit)
		shared.service = p.service.call
	}
	started := time.Now()
	if c.StateFile != "" {
		p.saver, err = openState(c.StateFile, &shared.shared, p.log)
		if err != nil {
			return nil, err
		}
		started = p.saver.started
		properties[report.KeepsStateProperty] = strconv.FormatInt(int64(uptime+time.Since(started)), 10)
	}
	for range config.Workers {
		p.threads = append(p.threads, newThread(shared, started))
	}
	err = p.Reload(c.Plugin)
	if err == nil && p.saver != nil {
		err = p.saver.start()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// firstLine leaves out a dying module's trace, which it has just logged.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

var errUpstreamURL = errors.New("the upstream must be a URL with http:// or https:// and a host, such as https://api.openai.com")

// parseUpstream never quotes the URL, which may hold a credential.
func parseUpstream(text string) (*url.URL, error) {
	if text == "" {
		return &url.URL{Scheme: "http", Host: noAuthority}, nil
	}
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errUpstreamURL
	case u.User != nil:
		return nil, errors.New("the upstream's URL must not hold a user or password: clients send their own credentials")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the upstream's URL must not have a query or a fragment: clients send their own query")
	}
	return u, nil
}

// Serve answers HTTP/1 and unencrypted HTTP/2 on l until ctx ends. Then it takes no more calls, has the filter answer
// those that it holds with a retryable refusal, gives the rest until grace is up, and returns nil.
func (p *Proxy) Serve(ctx context.Context, l net.Listener, grace time.Duration) error {
	// Ending this also closes the tunnels, of which the server keeps no track.
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler:           p,
		Protocols:         &protocols,
		BaseContext:       func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       time.Hour,
		ErrorLog:          log.New(logWriter(p.log), "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	for _, t := range p.threads {
		t.do(t.worker.drain)
	}
	deadline, cancel := context.WithTimeout(calls, grace)
	defer cancel()
	if server.Shutdown(deadline) != nil {
		p.log(Log{Warn, fmt.Sprintf("cutting off the calls still in flight after %v", grace)})
		return server.Close()
	}
	return nil
}

type logWriter func(Log)

func (w logWriter) Write(line []byte) (int, error) {
	w(Log{Warn, strings.TrimSpace(string(line))})
	return len(line), nil
}

// Close frees the VMs and the idle connections, and saves the state.
func (p *Proxy) Close() {
	for _, t := range p.threads {
		t.do(t.worker.close)
	}
	if p.saver != nil {
		p.saver.close()
	}
	p.transports.closeIdle()
	if p.service != nil {
		p.service.transport.CloseIdleConnections()
	}
}
