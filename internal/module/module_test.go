package module

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"
)

var guest = fstest.MapFS{
	"go.mod":         {Data: []byte("module guest\n\ngo 1.26\n")},
	"plugin/main.go": {Data: []byte("package main\n\nfunc main() {}\n")},
}

func build(t *testing.T, o Options) []byte {
	t.Helper()
	wasm, err := compileSource(t.Context(), guest, o)
	if err != nil {
		t.Fatal(err)
	}
	return wasm
}

// ownCache moves llmlimit's cache, and not Go's, to an empty directory.
func ownCache(t *testing.T) {
	t.Helper()
	goCache, err := run(t.Context(), "", nil, "go", "env", "GOCACHE")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOCACHE", strings.TrimSpace(string(goCache)))
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
}

func TestBuildsAreReproducibleAndCured(t *testing.T) {
	first := build(t, Options{})
	if bytes.Equal(first, build(t, Options{Uncured: true})) {
		t.Error("the cure changed nothing")
	}
	if bytes.Contains(first, []byte("llmlimit-source-")) || !bytes.Contains(first, []byte("_initialize")) {
		t.Error("want a reactor with no paths in it")
	}
	t.Setenv("GOFLAGS", "-race")
	t.Setenv("GOOS", "plan9")
	if !bytes.Equal(first, build(t, Options{})) {
		t.Error("another directory and environment gave other bytes")
	}
}

func TestToolchainInTheModuleCache(t *testing.T) {
	want := build(t, Options{})
	tools, err := findToolchain(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	cache := t.TempDir()
	downloaded := filepath.Join(cache, "toolchain@v0.0.1")
	if err := os.Symlink(tools.GOROOT, downloaded); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOMODCACHE", cache)
	t.Setenv("GOROOT", downloaded)
	t.Setenv("PATH", filepath.Join(downloaded, "bin"))
	if !bytes.Equal(build(t, Options{}), want) {
		t.Error("the module differs")
	}
}

func TestCureRefusesAnUnknownRuntime(t *testing.T) {
	p := cure[0]
	for _, source := range []string{"", p.passage, p.premise, p.passage + p.passage + p.premise} {
		tools := toolchain{GOROOT: t.TempDir(), GOVERSION: "go9.9"}
		if err := os.CopyFS(tools.GOROOT, fstest.MapFS{p.file: {Data: []byte(source)}}); err != nil {
			t.Fatal(err)
		}
		if _, err := tools.writeOverlay(t.TempDir()); !strings.Contains(fmt.Sprint(err), "does not fit "+p.file+" of go9.9") {
			t.Errorf("%q gave %v", source, err)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	if _, err := Build(t.Context(), Options{Package: "./absent"}); !strings.Contains(fmt.Sprint(err), "directory not found") {
		t.Errorf("a missing package gave %v", err)
	}
	ownCache(t)
	t.Setenv("PATH", "")
	if _, err := Bytes(t.Context()); !strings.Contains(fmt.Sprint(err), "install Go, or put a built llmlimit.wasm beside") {
		t.Errorf("a missing toolchain gave %v", err)
	}
}

func TestCacheKeyFollowsWhatIsBuilt(t *testing.T) {
	key := func(name, content string, o Options) string {
		key, err := cacheKey(fstest.MapFS{"go.mod": {}, name: {Data: []byte(content)}}, o)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	base := key("a.go", "a", Options{})
	if base == key("a.go", "b", Options{}) || base == key("b.go", "a", Options{}) || base == key("a.go", "a", Options{Uncured: true}) {
		t.Error("different builds share a key")
	}
	if key("a_test.go", "a", Options{}) != key("testdata/b", "b", Options{}) {
		t.Error("tests change the key")
	}
}

func TestCacheNeverServesPartOfAModule(t *testing.T) {
	ownCache(t)
	wasm := bytes.Repeat([]byte("module"), 100_000)
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			for range 10 {
				writeCached("key", wasm)
				if got := readCached("key"); got != nil && !bytes.Equal(got, wasm) {
					t.Errorf("read %d bytes", len(got))
				}
			}
		})
	}
	users.Wait()
	if !bytes.Equal(readCached("key"), wasm) {
		t.Error("the module was not kept")
	}
	if err := os.Truncate(filepath.Join(CacheEntry("built", "key"), cachedName), 1000); err != nil || readCached("key") != nil {
		t.Errorf("a damaged module was served (%v)", err)
	}
}

func TestCacheDropsOnlyOldEntries(t *testing.T) {
	ownCache(t)
	var kind string
	for i := range 2 * keptEntries {
		kind = filepath.Dir(CacheEntry("kind", fmt.Sprint(i)))
	}
	for _, step := range []struct {
		later time.Duration
		want  int
	}{{0, 2 * keptEntries}, {2 * keptFor, keptEntries}} {
		prune(kind, time.Now().Add(step.later))
		if entries, _ := os.ReadDir(kind); len(entries) != step.want {
			t.Errorf("after %v there are %d entries, want %d", step.later, len(entries), step.want)
		}
	}
}

func TestTheFilterIsSmall(t *testing.T) {
	wasm, err := Build(t.Context(), Options{})
	if err != nil || len(wasm) >= 8_500_000 {
		t.Errorf("the module has %d bytes (%v)", len(wasm), err)
	}
	const importers = `{{range .Imports}}{{if eq . "encoding/json"}}{{$.ImportPath}}{{end}}{{end}}`
	out, err := run(t.Context(), "../..", nil, "go", "list", "-deps", "-f", importers, "./plugin")
	if got := strings.TrimSpace(string(out)); err != nil || got != "" {
		t.Errorf("encoding/json is imported by %q (%v)", got, err)
	}
}
