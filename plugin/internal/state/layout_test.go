package state_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

// Running proxies keep these bytes across an upgrade, so a release that changes them needs a new layout.
func TestKeysAndRowsAreFrozen(t *testing.T) {
	var store statetest.Store
	const root, secret = "llmlimit/1/name/", "0123456789abcdef"
	store.Swap([]byte(root), []byte(secret+"\x06\x00\x00\x00\x00\x00\x00\x00"), 0)
	w := newWorker(&store, "name", 1, 10)
	w.add(1, start-time.Second, 2*time.Second)
	row, _, _ := store.Get([]byte(root + "test/\x00\x00\x00\x00"))
	got := fmt.Sprintf("worker %d, row %x, text %x", w.Worker, row, w.Hash(w.id(1)).Text("key").ID())
	const want = "worker 7, row 2fad19d154268b8e03fb341afa7cc54c006a536c46030000010008000100000000000000, text [921d2bef933308b0 64e44e8b4c5d1e87]"
	if got != want {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

// After an upgrade the last release's rows are still there, and a table of the same name would read them as its own.
func TestNoTableNameIsUsedTwice(t *testing.T) {
	usedBy := map[string]string{"accounts": "0.1.0", "pools": "0.1.0", "lines": "0.1.0"}
	opening := regexp.MustCompile(`\.Table\("([^"]+)"`)
	files, _ := filepath.Glob("../*/*.go")
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range opening.FindAllStringSubmatch(string(source), -1) {
			if other := usedBy[match[1]]; other != "" {
				t.Errorf("%s opens the table %q, as does %s", file, match[1], other)
			}
			usedBy[match[1]] = file
		}
	}
	if usedBy["limits"] == "" {
		t.Error("found no table of limits, so the search is broken")
	}
}
