package sockets

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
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

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// After one response this limit is 8 s in debt.
const tightLimit = `{"limits":[{"name":"tight","tpm":30000,"burst":{"tpm":1000}}]}`

// trial is a proxy in front of a mock, with a model of its own, since tests share an Envoy's metrics.
type trial struct {
	*rig.Proxy
	t     *testing.T
	model string
}

func start(t *testing.T, target rig.Target, config string, m *mock, grpc bool) trial {
	p := rig.Start(t, rig.Setup{Target: target, Config: config, Upstream: m, Upgrades: true, UpstreamHTTP2: grpc, BufferLimit: 32 << 10})
	return trial{p, t, "model-" + p.Name}
}

func (x trial) address() string { return strings.TrimPrefix(x.URL, "http://") }

func (x trial) wantCounted(responses int) {
	x.t.Helper()
	counted := func() int { return x.Metric("llmlimit_tokens_total", x.model) }
	for end := time.Now().Add(10 * time.Second); counted() < responses*totalTokens && time.Now().Before(end); {
		time.Sleep(20 * time.Millisecond)
	}
	if counted() != responses*totalTokens {
		x.t.Errorf("%d tokens were counted, want %d", counted(), responses*totalTokens)
	}
}

// run gives a program nothing of this machine's environment.
func (x trial) run(env []string, args ...string) (output string, err error) {
	ctx, cancel := context.WithTimeout(x.t.Context(), 90*time.Second)
	defer cancel()
	cmd, home := exec.CommandContext(ctx, args[0], args[1:]...), x.t.TempDir()
	env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+home, "AWS_EC2_METADATA_DISABLED=true", "OTEL_SDK_DISABLED=true")
	cmd.Dir, cmd.Env = home, env
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, &stderr)
	}
	return strings.Join(strings.Fields(string(out)), " "), err
}

func (x trial) python(client string, calls int) string {
	x.t.Helper()
	address, env := x.address(), []string(nil)
	if client == "live" { // it speaks nothing but wss
		address, env = x.behindTLS()
	}
	out, err := x.run(env, rig.Path(".tools", "python", "bin", "python"), rig.Path("e2e", "sdk", "python", "sockets.py"), client, address, x.model, strconv.Itoa(calls))
	if err != nil {
		x.t.Fatalf("%s, after %q: %v", client, out, err)
	}
	return out
}

// behindTLS ends TLS for one connection, and passes its bytes to the proxy.
func (x trial) behindTLS() (address string, env []string) {
	owner := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	owner.Close()
	file := filepath.Join(x.t.TempDir(), "root.pem")
	listener, err := tls.Listen("tcp", rig.Loopback(0), owner.TLS)
	if err != nil || os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: owner.Certificate().Raw}), 0o600) != nil {
		x.t.Fatal("cannot set up TLS: ", err)
	}
	x.t.Cleanup(func() { listener.Close() })
	go func() {
		outer, err := listener.Accept()
		if err != nil {
			return
		}
		defer outer.Close()
		if inner, err := net.Dial("tcp", x.address()); err == nil {
			defer inner.Close()
			go func() { _, _ = io.Copy(inner, outer) }()
			_, _ = io.Copy(outer, inner)
		}
	}()
	return listener.Addr().String(), []string{"SSL_CERT_FILE=" + file}
}

func TestATokenLimitStopsEachSDK(t *testing.T) {
	t.Parallel()
	for client, c := range map[string]struct {
		calls int
		want  string
	}{
		"responses":   {2, "5000 rate_limit_exceeded"},
		"realtime":    {2, "5000 rate_limit_exceeded"},
		"live":        {2, "5000 1011/RESOURCE_EXHAUSTED"},
		"gemini_grpc": {2, "5000 ResourceExhausted"},
		// These two come back by themselves.
		"xai":             {2, "5000 5000"},
		"realtime_speech": {3, "5000 5000 5000"},
	} {
		t.Run(client, func(t *testing.T) {
			each(t, func(t *testing.T, target rig.Target) {
				m := &mock{}
				x := start(t, target, tightLimit, m, client == "xai" || client == "gemini_grpc")
				began := time.Now()
				if got := x.python(client, c.calls); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				served := strings.Count(c.want, "5000")
				if m.responses.Load() != int64(served) || served > 1 && time.Since(began) < 5*time.Second {
					t.Errorf("the provider made %d responses in %v", m.responses.Load(), time.Since(began))
				}
				x.wantCounted(served)
			})
		})
	}
}

func (x trial) codex() (string, error) {
	return x.run([]string{"CODEX_API_KEY=dummy"}, rig.Path(".tools", "node", "node_modules", ".bin", "codex"),
		"exec", "--skip-git-repo-check", "--model", x.model, "--config", `openai_base_url="`+x.URL+`/v1"`, "Say hello.")
}

func TestCodexWaitsAndGoesOn(t *testing.T) {
	each(t, func(t *testing.T, target rig.Target) {
		m := &mock{callsTool: true}
		x := start(t, target, tightLimit, m, false)
		if out, err := x.codex(); out != "All done." || err != nil {
			t.Fatalf("Codex said %q: %v", out, err)
		}
		if refused := x.Metric("llmlimit_calls_total", x.model, "refused_local"); m.responses.Load() != 2 || refused == 0 {
			t.Errorf("the provider made %d responses, and %d turns were refused", m.responses.Load(), refused)
		}
		x.wantCounted(2)
	})
}

func TestCodexStopsAtOnceWhereWaitingCannotHelp(t *testing.T) {
	each(t, func(t *testing.T, target rig.Target) {
		for _, limit := range []string{`"rpm":0`, `"rpm":0,"match":{"model":"model-*"}`} { // at the handshake, and at the turn
			m := &mock{}
			x := start(t, target, `{"limits":[{"name":"none",`+limit+`}]}`, m, false)
			if _, err := x.codex(); err == nil || !strings.Contains(strings.ToLower(err.Error()), "quota") || m.responses.Load() > 0 || m.handshakes.Load() > 2 {
				t.Errorf("with %s: %d responses after %d handshakes: %v", limit, m.responses.Load(), m.handshakes.Load(), err)
			}
		}
	})
}

func TestXAIGivesUpOnSpentCredit(t *testing.T) {
	each(t, func(t *testing.T, target rig.Target) {
		var attempts atomic.Int64
		m := &mock{refuse: func() (string, string) {
			attempts.Add(1)
			return "8", "Your team has either used all available credits or reached its monthly spending limit."
		}}
		if got := start(t, target, "", m, true).python("xai", 2); got != "RESOURCE_EXHAUSTED RESOURCE_EXHAUSTED" || attempts.Load() != 2 {
			t.Errorf("got %q after %d attempts", got, attempts.Load())
		}
	})
}

// throttling has room for 2 calls at first, and then for 5 a second.
func throttling() func() (status, message string) {
	var mu sync.Mutex
	var emptyAt time.Time
	return func() (string, string) {
		mu.Lock()
		defer mu.Unlock()
		const each = time.Second / 5
		if oldest := time.Now().Add(-2 * each); emptyAt.Before(oldest) {
			emptyAt = oldest
		}
		if time.Since(emptyAt) < each {
			return "8", "Too many requests for team t and model m. Your team's rate limit is Requests per Second (actual/limit): 6/5."
		}
		emptyAt = emptyAt.Add(each)
		return "", ""
	}
}

func TestABurstOfXAICallsAllSucceed(t *testing.T) {
	const calls = 40
	each(t, func(t *testing.T, target rig.Target) {
		for name, x := range map[string]trial{
			"our limit":      start(t, target, `{"limits":[{"name":"l","rpm":300,"burst":{"rpm":2}}]}`, &mock{}, true),
			"the provider's": start(t, target, "", &mock{refuse: throttling()}, true),
		} {
			began := time.Now()
			served := strings.Count(x.python("xai_burst", calls), "5000")
			t.Logf("at %s: %d of %d in %v", name, served, calls, time.Since(began).Round(100*time.Millisecond))
			if served != calls {
				t.Fail()
			}
		}
	})
}
