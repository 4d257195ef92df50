package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// printedBootstrap runs `llmlimit manifest envoy`, for free ports.
func printedBootstrap(t *testing.T, config string, args ...string) rig.Object {
	t.Helper()
	return printedEnvoy(t, config, append([]string{"--listen=0", "--admin=0"}, args...)...)
}

func printedEnvoy(t *testing.T, config string, args ...string) (bootstrap rig.Object) {
	t.Helper()
	cmd := exec.Command(rig.Path("build", "llmlimit"), append([]string{"manifest", "envoy", "--config=-"}, args...)...)
	var notes strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(config), &notes
	out, err := cmd.Output()
	if err == nil {
		err = yaml.Unmarshal(out, &bootstrap)
	}
	if err != nil {
		t.Fatalf("%v: %s", err, &notes)
	}
	return bootstrap
}

func runBootstrap(t *testing.T, binary rig.Binary, bootstrap rig.Object) (*rig.Envoy, *rig.Client) {
	t.Helper()
	envoy, err := binary.Start(t.TempDir(), bootstrap, 2)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(envoy.Stop)
	url, err := envoy.URL("llm")
	if err != nil {
		t.Fatal(err)
	}
	return envoy, rig.NewClient(t, url)
}

// echoAfterUpgrade accepts any WebSocket handshake, and then returns the bytes that it gets.
func echoAfterUpgrade(w http.ResponseWriter, _ *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
	_, _ = io.Copy(conn, buffered)
}

func TestOurEnvoyConfigurationsAllowWebSockets(t *testing.T) {
	providers := startTLSProviders(t, http.HandlerFunc(echoAfterUpgrade))
	plain := httptest.NewServer(http.HandlerFunc(echoAfterUpgrade))
	defer plain.Close()
	for name, bootstrap := range map[string]rig.Object{
		"envoy.yaml":     shippedConfig(t, providers.port, providers.roots),
		"manifest envoy": printedBootstrap(t, "{}", "--upstream", plain.URL),
	} {
		t.Run(name, func(t *testing.T) {
			_, client := runBootstrap(t, rig.Oldest(), bootstrap)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			handshake := rig.Request{Method: http.MethodGet, Path: "/v1/realtime?model=m", Key: "sk-a", Header: rig.Header{"connection": "upgrade", "upgrade": "websocket"}}
			response, err := client.Open(ctx, handshake, nil)
			if err != nil {
				t.Fatal(err)
			}
			context.AfterFunc(ctx, func() { response.Body.Close() })
			socket, upgraded := response.Body.(io.ReadWriter)
			if !upgraded {
				t.Fatalf("the handshake got %d", response.StatusCode)
			}
			converse(t, socket, socket)
		})
	}
}

func TestAWatchedLimitChangesWithNoRestartAndKeepsItsCount(t *testing.T) {
	upstream := httptest.NewServer(unlimited())
	defer upstream.Close()
	for install, binary := range map[string]rig.Binary{"flag": rig.Oldest(), "pair": rig.Newest()} {
		t.Run(install, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "filter.yaml")
			allow := func(perDay int) rig.Object {
				config := fmt.Sprintf("limits: [{name: daily, rpd: %d}]", perDay)
				return printedBootstrap(t, config, "--upstream", upstream.URL, "--install", install, "--watch", file)
			}
			envoy, client := runBootstrap(t, binary, allow(2))
			wantAdmitted := func(want int) {
				t.Helper()
				for range want {
					wantOK(t, client.Do(hello("sk-a")))
				}
				wantLocal(t, client.Do(hello("sk-a")))
			}
			awaitUpdate := func(stat string, want int) {
				t.Helper()
				if !rig.Await(func() bool { n, _ := envoy.Stat(`^extension_config_discovery\..*\.` + stat + `$`); return n >= want }) {
					t.Fatalf("%s did not reach %d:\n%s", stat, want, envoy.Log())
				}
			}
			wantAdmitted(2)

			allow(5)
			awaitUpdate("config_reload", 2)
			wantAdmitted(3)

			// Envoy keeps the filter that it has when the module refuses the next.
			text, err := os.ReadFile(file)
			if err == nil {
				err = os.WriteFile(file+".next", []byte(strings.Replace(string(text), `"limits"`, `"unheard_of"`, 1)), 0o600)
			}
			if err == nil {
				err = os.Rename(file+".next", file)
			}
			if err != nil {
				t.Fatal(err)
			}
			awaitUpdate("config_fail", 1)
			wantAdmitted(0)
		})
	}
}
