package policy

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

func BenchmarkBegin(b *testing.B) {
	for name, h := range map[string]wire.Headers{
		"llm":     chat(),
		"gateway": chat(":authority", "localhost:10000"),
		"other":   chat(":authority", "shop.example", ":path", "/cart/items", "user-agent", "Mozilla/5.0"),
	} {
		b.Run(name, func(b *testing.B) {
			e, _ := newEngine(b, "", "")
			c := new(Call)
			for b.Loop() {
				e.Begin(c, h)
			}
		})
	}
}

func manyOverrides(n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(`%q:{"rpm":%d}`, Digest("name-"+strconv.Itoa(i)), i)
	}
	return oneLimit(`"rpm":1,"overrides":{` + strings.Join(entries, ",") + `}`)
}

// BenchmarkUsualCall covers Begin, Admit, the key's digest and each limit's meters.
func BenchmarkUsualCall(b *testing.B) {
	for _, bc := range []struct {
		name, config string
		callers      int
	}{
		{"one_limit", oneLimit(`"rpm":1,"tpm":1`), 1},
		{"1000_limits", manyTenants(1000, "tenant"), 1000},
		{"100000_keys", manyOverrides(100_000), 100_000},
	} {
		b.Run(bc.name, func(b *testing.B) {
			e, _ := newEngine(b, bc.config, "")
			names := make([]string, bc.callers)
			for i := range names {
				names[i] = "name-" + strconv.Itoa(i)
			}
			c, h := new(Call), chat("x-team", "", "authorization", "")
			for i := 0; b.Loop(); i++ {
				h[len(h)-1][1], h[len(h)-2][1] = names[i%len(names)], names[i%len(names)]
				usualCall(e, c, h)
			}
		})
	}
}

func BenchmarkAdmitMiss(b *testing.B) {
	for _, limits := range []int{1, 1000} {
		b.Run(strconv.Itoa(limits)+"_limits", func(b *testing.B) {
			e, _ := newEngine(b, manyTenants(limits, "model"), "")
			c := begin(e)
			for i := 0; b.Loop(); i++ {
				c.Model = "model-" + strconv.Itoa(i)
				c.Admit()
			}
		})
	}
}

// BenchmarkJudge shows what the cache gains on a refusal that recurs, and costs on one that never does.
func BenchmarkJudge(b *testing.B) {
	for _, mode := range []string{"hit", "miss", "uncached"} {
		b.Run(mode, func(b *testing.B) {
			e, _ := newEngine(b, "", "")
			c, r := begin(e), refusal(429, throttleBody)
			for b.Loop() {
				switch mode {
				case "miss":
					r.Failure.MessageWait += 1e6
				case "uncached":
					e.judged.Response = *r
					e.judge.recorder.start(c)
					_, _, _ = e.judge.run(e.program)
					e.judge.recorder.stop()
					e.judged.clear()
					continue
				}
				c.Judge(r)
			}
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	for name, config := range map[string]string{"empty": "", "1000_limits": manyTenants(1000, "model"), "100000_keys": manyOverrides(100_000)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				newEngine(b, config, "")
			}
		})
	}
}
