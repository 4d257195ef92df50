// Package mesh tests how the filter is installed and watched: its manifests in a real API
// server, its image in a registry, its metrics in Prometheus, and its packages. Run it
// with `make e2e`. Neither istiod nor Envoy Gateway's controller is run.
package mesh

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// scratch holds the files of the servers that tests share, and atExit stops those.
var (
	scratch string
	atExit  = make(chan func(), 16)
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "llmlimit-mesh-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	// No credential of the user's may reach the test's registry.
	if err = os.WriteFile(filepath.Join(scratch, "config.json"), []byte("{}"), 0o600); err == nil {
		err = os.Setenv("DOCKER_CONFIG", scratch)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
	for close(atExit); len(atExit) > 0; {
		(<-atExit)()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output runs a program to its end. Its error has what it wrote to standard error.
func output(cmd *exec.Cmd, stdin string) (string, error) {
	var diagnostics bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &diagnostics
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%.2000s", cmd, err, &diagnostics, out)
	}
	return string(out), err
}

func run(t testing.TB, cmd *exec.Cmd, stdin string) string {
	t.Helper()
	out, err := output(cmd, stdin)
	must(t, err)
	return out
}

func llmlimit(args ...string) *exec.Cmd { return exec.Command(rig.Path("build", "llmlimit"), args...) }

// manifest prints one for a configuration.
func manifest(t testing.TB, config string, args ...string) string {
	t.Helper()
	return run(t, llmlimit(append(append([]string{"manifest"}, args...), "--config=-")...), config)
}

// debian is a program from one of the packages that are unpacked, not installed.
func debian(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(rig.Path(".tools", "debian", "usr", "bin", name), args...)
	libraries, _ := filepath.Glob(rig.Path(".tools", "debian", "usr", "lib", "*-linux-gnu"))
	older, _ := filepath.Glob(rig.Path(".tools", "debian", "lib", "*-linux-gnu"))
	cmd.Env = append(cmd.Environ(), "LD_LIBRARY_PATH="+strings.Join(append(libraries, older...), ":"))
	return cmd
}

func write(t testing.TB, file, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	// Envoy notices only a rename.
	must(t, os.WriteFile(file+".next", []byte(text), 0o600))
	must(t, os.Rename(file+".next", file))
	return file
}

func read(t testing.TB, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

func startUpstream(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

func startEnvoy(t testing.TB, binary rig.Binary, bootstrap rig.Object) *rig.Envoy {
	t.Helper()
	envoy, err := binary.Start(t.TempDir(), bootstrap, 2)
	must(t, err)
	t.Cleanup(func() {
		envoy.Stop()
		if t.Failed() {
			log := envoy.Log()
			t.Logf("Envoy's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	return envoy
}

func clientOf(t testing.TB, envoy *rig.Envoy, listener string) *rig.Client {
	t.Helper()
	url, err := envoy.URL(listener)
	must(t, err)
	return rig.NewClient(t, url)
}

// chat is a small call. Each team has a key of its own.
func chat(team, model string) rig.Request {
	return rig.Request{
		Key: "key-of-" + team, Header: rig.Header{"x-team": team, "user-agent": "OpenAI/Python 2.0.0"},
		Body: fmt.Sprintf(`{"messages":[{"role":"user","content":"Hello"}],"max_tokens":16,"model":%q}`, model),
	}
}

// verdict is what a client learns from a reply, such as "429 quota upstream false".
func verdict(r rig.Reply) string {
	return strings.TrimSpace(fmt.Sprintln(r.Status, r.Header.Get("x-llmlimit-class"), r.Header.Get("x-llmlimit-source"), r.Header.Get("x-should-retry")))
}

const spentQuota = "429 quota upstream false"

func fromYAML(t testing.TB, text string) gjson.Result {
	t.Helper()
	document, err := yaml.YAMLToJSON([]byte(text))
	must(t, err)
	return gjson.ParseBytes(document)
}

var listening = regexp.MustCompile(`listening on http://(\S+),`)

// startServe runs an `llmlimit serve` until the test ends, and returns its address.
func startServe(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	process, err := rig.Run(cmd, t.TempDir())
	must(t, err)
	t.Cleanup(process.Stop)
	if !rig.Await(func() bool { return listening.MatchString(process.Log()) }) {
		t.Fatalf("serve did not start:\n%s", process.Log())
	}
	return listening.FindStringSubmatch(process.Log())[1]
}
