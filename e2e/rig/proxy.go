package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Target is a proxy and an install of the filter in it.
type Target struct {
	// Envoy is unset for `llmlimit serve`.
	Envoy   Binary
	Install Install
}

// Serve is `llmlimit serve`.
var Serve = Target{Install: Flag}

func (t Target) String() string {
	if t == Serve {
		return "serve"
	}
	return t.Envoy.Name + "_" + string(t.Install)
}

// Exact reports whether the install reads an error's body before it sends the headers.
func (t Target) Exact() bool { return t.Install == Flag || t.Install == Pair }

// InEnvoy returns every Envoy with each of the installs, by default all three.
func InEnvoy(installs ...Install) (targets []Target) {
	if len(installs) == 0 {
		installs = []Install{Flag, Pair, Single}
	}
	for _, binary := range Envoys() {
		for _, install := range installs {
			targets = append(targets, Target{binary, install})
		}
	}
	return targets
}

// Setup describes a proxy for one test.
type Setup struct {
	Target
	// Config is the filter's configuration as JSON. The rig adds a name of its own.
	Config string
	// Upstream may be nil if there are pools. Then serve has no --upstream.
	Upstream http.Handler
	// Pooled has the loopback port of each upstream that the pools name.
	Pooled map[string]int

	// The rest applies only to Envoy.
	Workers       int // 2 by default
	BufferLimit   int
	RetryOn       string
	UpstreamHTTP2 bool
	Reloadable    bool
	Upgrades      bool // lets WebSockets through
	// AccessLog is the members of a FileAccessLog.
	AccessLog Object
	// Group names an Envoy that only proxies of that group share, for a test that measures or changes the process.
	Group string
}

// Proxy is a running proxy. Its Process may be shared with other tests.
type Proxy struct {
	*Process
	*Client
	// Name is the filter's namespace, and the listener's and cluster's name.
	Name    string
	install Install
	envoy   *sharedEnvoy
	t       testing.TB
}

var proxies atomic.Int64

// Start runs a proxy until the test ends, and fails the test if the filter crashes meanwhile.
func Start(t testing.TB, s Setup) *Proxy {
	t.Helper()
	p, err := Try(t, s)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Try is Start for a proxy that may refuse its configuration. The error holds its log.
func Try(t testing.TB, s Setup) (*Proxy, error) {
	p := &Proxy{Name: fmt.Sprintf("test%04d", proxies.Add(1)), install: s.Install, t: t}
	config, err := p.parseConfig(s.Config)
	if err != nil {
		return nil, err
	}
	start := p.startEnvoy
	if s.Target == Serve {
		start = p.startServe
	}
	upstream := 0
	if s.Upstream != nil || s.Target != Serve || s.Pooled == nil {
		upstream = StartUpstream(t, s.Upstream)
	}
	url, err := start(s, config, upstream)
	if err != nil {
		return nil, err
	}
	p.Client = NewClient(t, url)
	logged := len(p.Log())
	t.Cleanup(func() {
		if log := p.Log()[logged:]; crash.MatchString(log) {
			t.Errorf("the filter crashed:\n%s", tail(log))
		} else if t.Failed() && log != "" {
			t.Logf("the proxy's log:\n%s", tail(log))
		}
	})
	return p, nil
}

func (p *Proxy) parseConfig(text string) (config Object, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(text, "{}")), &config); err != nil {
		return nil, fmt.Errorf("the test's configuration: %w", err)
	}
	config["name"] = p.Name
	return config, nil
}

var crash = regexp.MustCompile(`panic|fatal error|Function: \w+ failed|Caught \w+`)

// StartUpstream serves HTTP/1 and HTTP/2 on loopback until the test ends.
func StartUpstream(t testing.TB, handler http.Handler) (port int) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().(*net.TCPAddr).Port
}

func (p *Proxy) startEnvoy(s Setup, config Object, upstream int) (string, error) {
	e, err := sharedFor(sharedKey{s.Envoy, cmp.Or(s.Workers, 2), s.Group})
	if err != nil {
		return "", err
	}
	p.Process, p.envoy = e.Process, e
	listener := Listener{Name: p.Name, Filters: s.Install.Filters(p.Name, config), BufferLimit: s.BufferLimit, RetryOn: s.RetryOn, Upgrades: s.Upgrades, AccessLog: s.AccessLog}
	if s.Reloadable {
		if listener.Filters, err = e.publishFilters(p.Name, listener.Filters); err != nil {
			return "", err
		}
	}
	clusters := []Object{Cluster(p.Name, upstream, s.UpstreamHTTP2)}
	for name, port := range s.Pooled {
		listener.Pooled, clusters = append(listener.Pooled, name), append(clusters, Cluster(p.Name+"-"+name, port, s.UpstreamHTTP2))
	}
	url, err := e.add(listener, clusters...)
	if err == nil {
		p.t.Cleanup(func() {
			if err := e.remove(p.Name); err != nil {
				p.t.Error(err)
			}
		})
	}
	return url, err
}

var (
	// startingServe lets the first serve fill the cache of machine code for the others.
	startingServe sync.Mutex
	listening     = regexp.MustCompile(`listening on (http://127\.0\.0\.1:\d+),`)
)

func (p *Proxy) startServe(_ Setup, config Object, upstream int) (url string, err error) {
	if p.Process, url, err = StartServe(p.t.TempDir(), config, upstream); err == nil {
		p.t.Cleanup(p.Stop)
	}
	return url, err
}

// StartServe runs `llmlimit serve` in front of a loopback port, or with 0 of its pools alone. Its files go in dir.
func StartServe(dir string, config Object, upstream int, flags ...string) (process *Process, url string, err error) {
	file := filepath.Join(dir, "config.json")
	if err := os.WriteFile(file, []byte(JSON(config)), 0o600); err != nil {
		return nil, "", err
	}
	startingServe.Lock()
	defer startingServe.Unlock()
	serve := exec.Command(Path("build", "llmlimit"), "serve", "--config", file, "--listen", Loopback(0))
	if upstream != 0 {
		serve.Args = append(serve.Args, "--upstream", "http://"+Loopback(upstream))
	}
	serve.Args, serve.Env = append(serve.Args, flags...), withVendorKeys()
	if process, err = Run(serve, dir); err != nil {
		return nil, "", err
	}
	err = process.await("listen", func() bool {
		if match := listening.FindStringSubmatch(process.Log()); match != nil {
			url = match[1]
		}
		return url != ""
	})
	if err != nil {
		process.Stop()
	}
	return process, url, err
}

// Stat returns the sum of Envoy's statistics that match a regular expression, in
// which NAME stands for the proxy's name. The filter's own are shared between tests.
func (p *Proxy) Stat(pattern string) int {
	p.t.Helper()
	n, err := p.envoy.Stat(strings.ReplaceAll(pattern, "NAME", p.Name))
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

// Metric returns the sum of a metric of the filter's, over the series whose labels have all the given values.
func (p *Proxy) Metric(name string, values ...string) (sum int) {
	p.t.Helper()
	page, form := "", `"%s"`
	if p.envoy == nil {
		page = p.Do(Request{Method: http.MethodGet, Host: "localhost", Path: "/metrics"}).Body
	} else {
		page, _ = p.envoy.Admin("/stats?filter=" + name) // an error reads as 0
		form = "=.=%s;"
	}
	for line := range strings.Lines(page) {
		if strings.Contains(line, name) && !slices.ContainsFunc(values, func(value string) bool { return !strings.Contains(line, fmt.Sprintf(form, value)) }) {
			fields := strings.Fields(line)
			n, _ := strconv.Atoi(fields[len(fields)-1])
			sum += n
		}
	}
	return sum
}

// SetLogLevel sets the level of one of Envoy's loggers, for all of the proxy's Group.
func (p *Proxy) SetLogLevel(logger, level string) {
	p.t.Helper()
	if _, err := p.envoy.admin(http.MethodPost, "/logging?"+logger+"="+level); err != nil {
		p.t.Fatal(err)
	}
}

// AwaitActive waits until Envoy has exactly n of this proxy's calls in progress.
func (p *Proxy) AwaitActive(n int) {
	p.t.Helper()
	const active = `^http\.NAME\.downstream_rq_active$`
	if !Await(func() bool { return p.Stat(active) == n }) {
		p.t.Fatalf("%d calls are in progress, want %d", p.Stat(active), n)
	}
}
