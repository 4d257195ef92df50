// Package fleet tests limits across real Envoys, through the real rate limit service
// and Redis, which run as examples/fleet deploys them. Run it with `make e2e`.
package fleet

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	must(0, err)(t)
}

// example returns an object of the example's manifest.
func example(t testing.TB, kind string) gjson.Result {
	t.Helper()
	for document := range strings.SplitSeq(string(must(os.ReadFile(rig.Path("examples", "fleet", "kubernetes.yaml")))(t)), "\n---\n") {
		if object := gjson.ParseBytes(must(yaml.YAMLToJSON([]byte(document)))(t)); object.Get("kind").Str == kind {
			return object
		}
	}
	t.Fatalf("the example has no %s", kind)
	return gjson.Result{}
}

// deployment is Redis, the service, a provider and three Envoys, all on loopback.
type deployment struct {
	t   *testing.T
	dir string
	// config is the filter's, as JSON.
	config string

	redisPort, grpcPort, linkPort, upstreamPort int
	redis, service                              *rig.Process
	envoys                                      [3]*rig.Envoy
	clients                                     [3]atomic.Pointer[rig.Client]

	// distance is added to each answer from the service.
	distance atomic.Int64
	// served counts the provider's answers, by team.
	served sync.Map
}

func deploy(t *testing.T, config string) *deployment {
	d := &deployment{t: t, dir: t.TempDir(), config: config, redisPort: must(rig.FreePort())(t), grpcPort: must(rig.FreePort())(t)}
	upstream := httptest.NewServer(d)
	t.Cleanup(upstream.Close)
	d.upstreamPort = upstream.Listener.Addr().(*net.TCPAddr).Port
	d.startLink()

	file := must(exec.Command(rig.Path("build", "llmlimit"), "manifest", "ratelimit").Output())(t)
	if example(t, "ConfigMap").Get(`data.llmlimit\.yaml`).Str != strings.TrimSpace(string(file)) {
		t.Error("the example's ConfigMap is not what `llmlimit manifest ratelimit` prints")
	}
	check(t, os.MkdirAll(filepath.Join(d.dir, "ratelimit", "config"), 0o700))
	check(t, os.WriteFile(filepath.Join(d.dir, "ratelimit", "config", "llmlimit.yaml"), file, 0o600))
	d.startAll()
	return d
}

func (d *deployment) startAll() {
	d.startRedis()
	d.startService()
	var group sync.WaitGroup
	var errs [len(d.envoys)]error
	for i := range d.envoys {
		dir := d.t.TempDir()
		group.Go(func() { errs[i] = d.startEnvoy(i, dir) })
	}
	group.Wait()
	for _, err := range errs {
		check(d.t, err)
	}
	d.awaitHealth(1, 0, 1, 2)
}

func (d *deployment) run(cmd *exec.Cmd, port int) *rig.Process {
	p := must(rig.Run(cmd, d.dir))(d.t)
	d.t.Cleanup(p.Stop)
	check(d.t, p.AwaitPort(port))
	return p
}

func redisTool(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(rig.Path(".tools", "redis", "usr", "bin", name), args...)
	libraries, _ := filepath.Glob(rig.Path(".tools", "redis", "usr", "lib", "*-linux-gnu"))
	cmd.Env = []string{"LD_LIBRARY_PATH=" + strings.Join(libraries, ":")}
	return cmd
}

func (d *deployment) askRedis(command ...string) (string, error) {
	out, err := redisTool("redis-cli", append([]string{"-h", "127.0.0.1", "-p", strconv.Itoa(d.redisPort)}, command...)...).Output()
	return string(out), err
}

func (d *deployment) startRedis() {
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(d.redisPort)}
	for _, arg := range example(d.t, "StatefulSet").Get("spec.template.spec.containers.0.args").Array() {
		args = append(args, strings.Replace(arg.Str, "/data", d.dir, 1))
	}
	d.redis = d.run(redisTool("redis-server", args...), d.redisPort)
	if !rig.Await(func() bool { answer, _ := d.askRedis("ping"); return answer == "PONG\n" }) {
		d.t.Fatalf("Redis did not load its data:\n%s", d.redis.Log())
	}
}

// awaitRedisWrites waits until a kill would cost Redis nothing. While the disk is busy, it puts writes off.
func (d *deployment) awaitRedisWrites() {
	d.t.Helper()
	if !rig.Await(func() bool {
		return strings.Contains(must(d.askRedis("info", "persistence"))(d.t), "aof_buffer_length:0\r")
	}) {
		d.t.Fatalf("Redis did not write its data:\n%s", d.redis.Log())
	}
}

func (d *deployment) startService() {
	cmd := exec.Command(rig.Path(".tools", "bin", "service_cmd"))
	for _, variable := range example(d.t, "Deployment").Get("spec.template.spec.containers.0.env").Array() {
		cmd.Env = append(cmd.Env, variable.Get("name").Str+"="+variable.Get("value").Str)
	}
	cmd.Env = append(cmd.Env, "RUNTIME_ROOT="+d.dir, "REDIS_URL="+rig.Loopback(d.redisPort), "USE_STATSD=false",
		"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1", "PORT=0", "DEBUG_PORT=0", fmt.Sprint("GRPC_PORT=", d.grpcPort))
	d.service = d.run(cmd, d.grpcPort)
}

// startEnvoy uses each of the pinned versions, and each install.
func (d *deployment) startEnvoy(i int, dir string) error {
	const name = "llm"
	config, _ := gjson.Parse(d.config).Value().(rig.Object)
	install, binaries := []rig.Install{rig.Flag, rig.Pair, rig.Single}[i], rig.Envoys()
	bootstrap := rig.Bootstrap(rig.Listener{Name: name, Filters: install.Filters(name, config)},
		rig.Cluster(name, d.upstreamPort, false), rig.Cluster("ratelimit", d.linkPort, true))
	e, err := binaries[i%len(binaries)].Start(dir, bootstrap, 2)
	if err != nil {
		return err
	}
	d.t.Cleanup(func() {
		e.Stop()
		if d.t.Failed() {
			d.t.Logf("Envoy %d:\n%.3000s", i, e.Log())
		}
	})
	url, err := e.URL(name)
	d.envoys[i] = e
	d.clients[i].Store(rig.NewClient(d.t, url))
	return err
}

// startLink relays connections to the service, as a network with some latency would.
func (d *deployment) startLink() {
	listener := must(net.Listen("tcp", rig.Loopback(0)))(d.t)
	d.t.Cleanup(func() { _ = listener.Close() })
	d.linkPort = listener.Addr().(*net.TCPAddr).Port
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go d.relay(near)
		}
	}()
}

func (d *deployment) relay(near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", rig.Loopback(d.grpcPort))
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		for {
			data := make([]byte, 16<<10)
			n, err := far.Read(data)
			if err != nil {
				return
			}
			packets <- packet{data[:n], time.Now().Add(time.Duration(d.distance.Load()))}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = near.Write(p.data) // if it has closed, so will far
	}
}

// tokensPerCall is what the provider reports. At the tests' prices that is a cent.
const tokensPerCall = 500

// ServeHTTP is the provider.
func (d *deployment) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	d.servedTo(r.Header.Get("x-team")).Add(1)
	w.Header().Set("content-type", "application/json")
	_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":300,"completion_tokens":200,"total_tokens":500}}`)
}

func (d *deployment) servedTo(team string) *atomic.Int64 {
	count, _ := d.served.LoadOrStore(team, new(atomic.Int64))
	return count.(*atomic.Int64)
}

const credential = "sk-MARKED-credential"

// request reserves about twice what it turns out to use.
func request(team string) rig.Request {
	return rig.Request{Key: credential, Header: rig.Header{"x-team": team},
		Body: `{"model":"gpt-4o","max_tokens":1000,"messages":[{"role":"user","content":"Hello"}]}`}
}

// stat sums statistics over the Envoys.
func (d *deployment) stat(pattern string) (sum int) {
	for _, e := range d.envoys {
		sum += must(e.Stat(pattern))(d.t)
	}
	return sum
}

func (d *deployment) awaitHealth(want int, envoys ...int) {
	d.t.Helper()
	for _, i := range envoys {
		if !rig.Await(func() bool { return must(d.envoys[i].Stat("llmlimit_fleet_up"))(d.t) == want }) {
			d.t.Fatalf("llmlimit_fleet_up of Envoy %d did not become %d", i, want)
		}
	}
}

// load sends at most so many calls at a steady rate, 80 to 15 to 5 among the Envoys, until the returned function is called.
// It leaves out an Envoy that has no client, and tells each reply to seen, from any goroutine.
func (d *deployment) load(team string, perSecond, most int, seen func(envoy int, reply rig.Reply)) (stop func()) {
	const maxInFlight = 256
	var group sync.WaitGroup
	var stopped atomic.Bool
	slots := make(chan struct{}, maxInFlight)
	group.Go(func() {
		start := time.Now()
		for n := 0; !stopped.Load() && n < most; n++ {
			time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / time.Duration(perSecond))))
			i := [20]int{3: 1, 9: 1, 12: 2, 16: 1}[n%20]
			if client := d.clients[i].Load(); client != nil {
				slots <- struct{}{}
				group.Go(func() {
					seen(i, client.Send(d.t.Context(), request(team)))
					<-slots
				})
			}
		}
	})
	stop = func() {
		stopped.Store(true)
		group.Wait()
	}
	d.t.Cleanup(stop)
	return stop
}
