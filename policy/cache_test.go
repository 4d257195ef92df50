package policy

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// usualCall does what the filter does for a call that succeeds.
func usualCall(e *Engine, c *Call, h wire.Headers) {
	e.Begin(c, h)
	c.Model = "gpt-5"
	for _, l := range c.Admit().Limits {
		if l.Applies(c) && c.Tenant() != "" {
			l.FiguresFor(c)
		}
	}
}

// manyTenants has a limit for each of n tenants, or models.
func manyTenants(n int, by string) string {
	limits := make([]string, n)
	for i := range limits {
		limits[i] = fmt.Sprintf(`{"name":"l%d","rpm":%d,"match":{%q:"name-%d"}}`, i, i, by, i)
	}
	return `{"tenant":"header:x-team","limits":[{"name":"all","rpm":1e6},` + strings.Join(limits, ",") + `]}`
}

func TestAHitAllocatesNothingAndRunsNoRego(t *testing.T) {
	for name, tc := range map[string]struct{ config, rules string }{
		"empty":  {},
		"limits": {config: oneLimit(`"rpm":1,"match":{"model":"gpt-*","path":"/v1/*"}`)},
		"many":   {config: manyTenants(20, "tenant")},
		"claims": {`{"tenant":"claim:sub"}`, `priority := 1 if { input.claims.tier == "gold"; input.tenant == "ann" }`},
	} {
		e, _ := newEngine(t, tc.config, tc.rules)
		c, h := new(Call), chat("x-team", "name-3", "authorization", bearerJWT(`{"sub":"ann","tier":"gold"}`))
		other, r := headers(":method", "GET", ":authority", "shop.example", ":path", "/cart?id=1"), refusal(429, throttleBody)
		calls := func() {
			e.Begin(c, other)
			usualCall(e, c, h)
			c.Client()
			c.Judge(r)
		}
		calls()
		before := e.Evaluations()
		equal(t, name+": allocations", testing.AllocsPerRun(10, calls), 0)
		equal(t, name+": evaluations", e.Evaluations(), before)
	}
}

func TestDistinctKeysShareTheirDecisions(t *testing.T) {
	e, _ := newEngine(t, oneLimit(`"rpm":1`), `retry := false if input.client.attempt > 1`)
	c := new(Call)
	usualCall(e, c, chat())
	before := e.Evaluations()
	for i := range 100_000 {
		key := "key-" + strconv.Itoa(i%60_000)
		usualCall(e, c, chat("authorization", "Bearer "+key, ":path", "/v1/chat/completions?id="+key))
		if c.Key() != Digest(key) {
			t.Fatalf("%s has the digest %s", key, c.Key())
		}
	}
	equal(t, "evaluations", e.Evaluations(), before)
	if kept := len(e.digests.young) + len(e.digests.old); kept > 2*memoBytes/memoEntrySize {
		t.Errorf("%d digests are kept", kept)
	}
}

func TestAThousandLimits(t *testing.T) {
	for _, by := range []string{"tenant", "model"} {
		e, host := newEngine(t, manyTenants(1000, by), "")
		for _, i := range []int{0, 999, 500, 999, 1000} {
			name := "name-" + strconv.Itoa(i)
			c := begin(e, "x-team", name)
			c.Model = name
			want := []string{"all", "l" + strconv.Itoa(i)}[:2-i/1000]
			equal(t, by, applying(c), strings.Join(want, " "))
			equal(t, "limits to go through", len(c.Admit().Limits), len(want))
		}
		equal(t, "errors", host.errors, nil)
	}
}

func TestTheCacheIsNeverStale(t *testing.T) {
	type step struct {
		headers []string
		want    int
	}
	for rules, steps := range map[string][]step{
		`priority := count(input.request.headers["x-a"]) + 1`: {{nil, 0}, {[]string{"x-a", ""}, 1}, {[]string{"x-a", "", "x-a", ""}, 2}},
		`priority := to_number(input.request.headers[input.request.headers["x-which"]])`: {
			{[]string{"x-which", "a", "a", "1", "b", "2"}, 1}, {[]string{"x-which", "b", "a", "1", "b", "2"}, 2},
			{[]string{"x-which", "b", "b", "3"}, 3}, {[]string{"x-which", "authorization", "authorization", "4"}, 0},
		},
		`priority := count([name | some name, "on" in input.request.headers])`: {
			{nil, 0}, {[]string{"a", "on"}, 1}, {[]string{"a", "on", "b", "on"}, 2}, {[]string{"a", "on", "b", "off"}, 1},
		},
		`priority := count(input.claims) + 1`: {
			{nil, 0}, {[]string{"authorization", bearerJWT(`{}`)}, 1},
			{[]string{"authorization", bearerJWT(`{"a,b":1}`)}, 2}, {[]string{"authorization", bearerJWT(`{"a":1,"b":1}`)}, 3},
		},
		`priority := 1 if input.claims.n == 1`: {
			{[]string{"authorization", bearerJWT(`{"n":1}`)}, 1}, {[]string{"authorization", bearerJWT(`{"n":"1"}`)}, 0},
		},
	} {
		e, host := newEngine(t, "", rules)
		for _, s := range append(steps, steps...) {
			equal(t, fmt.Sprint(rules, s.headers), begin(e, s.headers...).Admit().Priority, s.want)
		}
		equal(t, "errors", host.errors, nil)
	}
}

func TestTheClockIsReadAfresh(t *testing.T) {
	e, host := newEngine(t, "", `
tenant := sprintf("t%d", [floor(time.now_ns() / 1000000000) % 10]) if input.request.headers["x-timed"]
priority := 1 if input.tenant == "t1"`)
	for _, want := range []int{0, 1, 0} {
		equal(t, "priority", begin(e, "x-timed", "yes").Admit().Priority, want)
		host.now = host.now.Add(time.Second)
	}
	date := host.now.Add(9 * time.Second).UTC().Format("Mon, 02 Jan 2006 15:04:05 GMT")
	for _, want := range []time.Duration{9 * time.Second, 8 * time.Second} {
		equal(t, "wait", begin(e).Judge(refusal(429, "", "retry-after", date)).Wait, want)
		host.now = host.now.Add(time.Second)
	}
}

func TestTheCacheKeepsNoSliceOfTheHeaders(t *testing.T) {
	e, _ := newEngine(t, "", `deny := input.request.headers[input.request.headers["x-which"]]`)
	block := []byte("x-ahellokey-one")
	text := unsafe.String(&block[0], len(block))
	c := begin(e, "x-which", text[:3], text[:3], text[3:8], "authorization", text[8:])
	c.Admit()
	c.Key()
	clear(block)

	before := e.Evaluations()
	equal(t, "deny", begin(e, "x-which", "x-a", "x-a", "hello").Admit().Deny, "hello")
	equal(t, "evaluations", e.Evaluations(), before)
	_, kept := e.digests.get("key-one")
	equal(t, "the digest is kept", kept, true)
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAFloodSparesBusyEntriesAndStaysBounded(t *testing.T) {
	for _, length := range []int{0, 2000, 50_000} {
		var cache tree[int]
		facts := []fact{{field: inputTree().members["request"].members["model"]}}
		misses := 0
		ask := func(model string) {
			c := &Call{Model: model}
			if found := cache.find(c); found == nil {
				misses++
				cache.add(c, facts, len(model), 0)
			} else if *found != len(model) {
				t.Fatalf("%.20s has the answer %d", model, *found)
			}
		}
		const busy = 100
		flood, padding, before := 100_000/(1+length/500), strings.Repeat("x", length), liveBytes()
		for i := range flood {
			ask(strconv.Itoa(i) + padding)
			ask("busy-" + strconv.Itoa(i%busy))
		}
		// A busy entry can be lost only before its first hit.
		if misses > flood+2*busy {
			t.Errorf("values of %d bytes: busy entries missed %d times", length, misses-flood)
		}
		if grown := liveBytes() - before; grown > treeBytes*3/2 || cache.bytes > treeBytes || cache.entries > treeEntries {
			t.Errorf("values of %d bytes: %d entries count as %d bytes, and take %d", length, cache.entries, cache.bytes, grown)
		}
		for cache.entries > 0 {
			cache.sweep(cache.root)
		}
		equal(t, "bytes left in an empty cache", cache.bytes, 0)
	}
}
