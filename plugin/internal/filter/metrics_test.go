package filter_test

import (
	"fmt"
	"hash/crc32"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/module"
)

// current returns the series of llmlimit_info that are not 0.
func current(h *host.Host) (series []string) {
	for name, value := range h.Metrics() {
		if strings.HasPrefix(name, "llmlimit_info") && value != 0 {
			series = append(series, name)
		}
	}
	return series
}

func TestInfoFollowsTheRunningPolicy(t *testing.T) {
	for _, install := range installs {
		h := start(t, host.Config{Install: install, Workers: 2})
		only := func(when string) string {
			series := current(h)
			if len(series) != 1 || h.Metric("llmlimit_info", "plugin=default", "version="+module.Version()) != 1 {
				t.Fatalf("%v, %s: llmlimit_info has %q", install, when, series)
			}
			return series[0]
		}
		reload := func(config string) {
			if err := h.Reload(config); err != nil {
				t.Fatal(err)
			}
		}
		first := only("before any call")
		h.Do(chat("a"), nil)
		h.Do(chat("a"), nil)
		if strings.Contains(only("after a call on each worker"), "unknown") {
			t.Errorf("%v: the install is still unknown", install)
		}

		slow := h.Start(chat("a"), always(host.Response{Status: 200, Delay: time.Minute}))
		h.Advance(time.Second)
		reload(`{"hints":false}`)
		slow.Wait()
		h.Advance(time.Second)
		if only("after a reload") == first {
			t.Errorf("%v: the old policy is still reported", install)
		}
		reload(`{}`)
		if only("after a rollback") != first {
			t.Errorf("%v: a rollback reports %q, want %q", install, current(h), first)
		}

		reload(`{}`) // the old VMs withdraw the very series that the new ones announced
		for range 200 {
			h.Do(chat("a"), nil)
		}
		only("after an equal reload")
	}
}

func TestRefusalsAreCountedByTenantWithinABound(t *testing.T) {
	h := start(t, host.Config{Workers: 1, Plugin: `{"tenant":"header:x-team","limits":[{"name":"shut","rpm":0}]}`})
	h.Do(chat("k", "x-team", `my-cache.v2 "x";.;kind=.=y`), nil)
	const tenants = 700
	for i := range tenants {
		h.Do(chat("k", "x-team", "team"+strconv.Itoa(i)), nil)
	}
	for labels, want := range map[string]int64{
		"tenant=my-cache%2Ev2%20%22x%22%3B.%3Bkind%3D.%3Dy reason=shut:rpm": 1,
		"tenant=team0 source=local":                                         1,
		"tenant=other":                                                      tenants + 1 - 500,
	} {
		if got := h.Metric("llmlimit_tenant_refusals_total", strings.Fields(labels)...); got != want {
			t.Errorf("%s has %d refusals, want %d", labels, got, want)
		}
	}
	if got := h.Metric("llmlimit_refusals_total", "provider=openai", "class=quota"); got != tenants+1 {
		t.Errorf("the provider has %d refusals, want %d", got, tenants+1)
	}
}

func TestLongTenantsThatDifferAtTheirEndsKeepTheirOwnSeries(t *testing.T) {
	h := start(t, host.Config{Workers: 1, Plugin: `{"tenant":"header:x-team","limits":[{"name":"shut","rpm":0}]}`})
	const namespace = "spiffe://cluster.local/ns/recommendations-production/sa/feature-store-"
	for _, account := range []string{"reader", "writer", "reader"} {
		h.Do(chat("k", "x-team", namespace+account), nil)
	}
	for account, want := range map[string]int64{"reader": 2, "writer": 1} {
		label := fmt.Sprintf("tenant=%.55s-%08x", namespace, crc32.ChecksumIEEE([]byte(namespace+account)))
		if got := h.Metric("llmlimit_tenant_refusals_total", label); got != want {
			t.Errorf("%s has %d refusals, want %d", label, got, want)
		}
	}
}

func TestEachTenantHasItsOwnBillUnderANameThatCanBeRead(t *testing.T) {
	h := start(t, host.Config{Workers: 1, Plugin: `{"tenant":"header:x-team","prices":{"*":{"request":1}}}`})
	long := strings.Repeat("я", 40)
	labels := map[string]string{
		"поиск":       "%D0%BF%D0%BE%D0%B8%D1%81%D0%BA",
		"касса":       "%D0%BA%D0%B0%D1%81%D1%81%D0%B0",
		"a b":         "a%20b",
		"a_b":         "a_b",
		"a%20b":       "a%2520b",
		`"\,` + "\t'": "%22%5C%2C%09%27",
		"my-cache.v2": "my-cache%2Ev2",
		"my-cache_v2": "my-cache_v2",
		"A-b.c:d/e@f": "a-b.c:d/e@f",
		"\xc9t\xe9":   "%C3%A9t%C3%A9",
		"\xc8t\xe8":   "%C3%A8t%C3%A8",
		long:          fmt.Sprintf("%s-%08x", strings.Repeat("%D1%8F", 27), crc32.ChecksumIEEE([]byte(long))),
	}
	for team := range labels {
		c := h.Do(post(chatURL, "k", prompt("м 1", 1, ""), "x-team", team), always(usage(1, 1)))
		logged := c.FilterState("llmlimit_tenant")
		decoded, _ := url.PathUnescape(logged)
		same(t, "the logged tenant, decoded", decoded, team)
		same(t, logged+" is plain in any format", document.IsWord(logged, "-_.:/@+%"), true)
		same(t, "the logged model", c.FilterState("llmlimit_model"), "%D0%BC%201")
	}
	for team, label := range labels {
		same(t, team+"'s spend", h.Metric("llmlimit_spend_micros_total", "tenant="+label, "model=%D0%BC%201"), 1_000_000)
	}
}
