package host_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/module"
)

func TestATrapShowsItsStackIfTheModuleHasNames(t *testing.T) {
	const cause = `out of bounds memory access`
	for names, want := range map[bool]string{
		false: cause + `$`,
		true:  cause + `: wasm stack trace:\n\t\.main\.inner\(.*\n\t\.main\.outer\(.*\n\t\.main\.onRequestHeaders\(`,
	} {
		wasm, err := module.Build(t.Context(), module.Options{Package: "./testdata/trap", Names: names})
		if err != nil {
			t.Fatal(err)
		}
		h := start(t, host.Config{Module: wasm})
		h.Do(host.Request{}, nil)
		if got := fmt.Sprint(h.Err()); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("names=%t: got %s\nwant %s", names, got, want)
		}
	}
}
