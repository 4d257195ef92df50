package module

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestABuildFailsIfTheRewriterDoesNotKnowItsCode(t *testing.T) {
	// A module that has been rewritten once is no longer in the form that Go writes.
	unknownCode := build(t, Options{})
	root := t.TempDir()
	script := fmt.Sprintf(`#!/bin/sh
case $1 in
env) echo '{"GOROOT": %[1]q, "GOVERSION": "go9.9"}' ;;
build) cp '%[1]s/output.wasm' "$3" ;;
esac`, root)
	laterGo := fstest.MapFS{"bin/go": {Data: []byte(script), Mode: 0o700}, "output.wasm": {Data: unknownCode}}
	if err := os.CopyFS(root, laterGo); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Join(root, "bin")+":"+os.Getenv("PATH"))
	_, err := compileSource(t.Context(), guest, Options{Uncured: true})
	if want := "the branch rewriter (internal/module/tune) recognises only 0% of the code that go9.9 wrote"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestNamesChangeNoCodeAndAreCachedApart(t *testing.T) {
	plain, named := build(t, Options{}), build(t, Options{Names: true})
	if len(named) == len(plain) || !bytes.HasPrefix(named, plain) {
		t.Errorf("the %d bytes with names do not extend the %d without", len(named), len(plain))
	}
	plainKey, _ := cacheKey(guest, Options{})
	namedKey, _ := cacheKey(guest, Options{Names: true})
	if plainKey == namedKey {
		t.Error("the two builds share a key")
	}
}
