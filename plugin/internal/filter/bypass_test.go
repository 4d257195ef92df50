package filter_test

import (
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

func TestAWrongConfigurationPassesCallsOnlyIfThereIsNoneToKeep(t *testing.T) {
	const shut = `{"limits":[{"name":"shut","rpm":0}]}`
	for _, wrong := range []string{`{"unheard_of":1}`, `{"policy":"AAAA"}`, `not JSON`} {
		h := start(t, host.Config{Workers: 2, Plugin: wrong, Properties: host.Properties{"plugin_root_id": "llmlimit-fail-open", "plugin_name": "llm.llmlimit"}})
		check := func(when string, status int, refused int64) {
			t.Helper()
			got := h.Do(chat("k"), nil).Status
			if info := h.Metric("llmlimit_info", "plugin=llm.llmlimit", "policy=refused"); got != status || info != refused {
				t.Errorf("%s, %s: a call gets %d, and llmlimit_info is %d", wrong, when, got, info)
			}
		}
		check("at the start", 200, 1)
		if err := h.Reload(shut); err != nil {
			t.Fatal(err)
		}
		check("once mended", 429, 0)
		if err := h.Reload(`{"hints":false,` + shut[1:]); err != nil {
			t.Fatal(err)
		}
		if h.Reload(wrong) == nil {
			t.Errorf("%s replaced a working configuration", wrong)
		}
		check("after a wrong update", 429, 0)
	}
}
