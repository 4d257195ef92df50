package e2e

import (
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/sdk"
)

// TestPoolFailoverInEachSDK counts on the SDKs' own retries, after an error that they would otherwise give up on.
func TestPoolFailoverInEachSDK(t *testing.T) {
	t.Parallel()
	for _, names := range [][]sdk.Name{{sdk.PythonOpenAI, sdk.PythonAnthropic}, {sdk.NodeOpenAI, sdk.NodeAnthropic}, {sdk.GoOpenAI, sdk.GoAnthropic}} {
		t.Run(names[0].Language(), func(t *testing.T) {
			var calls []sdk.Call
			spent := unlimited()
			spent.SpendQuota(0)
			ports := map[string]int{"east": rig.StartUpstream(t, spent), "west": rig.StartUpstream(t, unlimited())}
			for _, target := range pacingTargets() {
				for _, name := range names {
					east, west := rig.PoolUpstream("east", ports["east"]), rig.With(rig.PoolUpstream("west", ports["west"]), rig.Object{"tier": 2})
					if strings.HasSuffix(string(name), "anthropic") {
						east["api"], west["api"] = "anthropic", "anthropic"
					}
					url := rig.Start(t, rig.Setup{Target: target, Config: rig.JSON(rig.PoolConfig(east, west)), Pooled: ports}).URL
					calls = append(calls, sdk.Call{SDK: name, URL: url, Key: rig.TeamKey, Model: "m", Prompt: "Hello", MaxTokens: 16, Stream: true})
				}
			}
			outcomes, err := sdk.Run(t.Context(), calls, nil)
			if err != nil {
				t.Fatal(err)
			}
			for i, o := range outcomes {
				if o.Error != "" || o.Text == "" {
					t.Errorf("%s through %v: %+v", calls[i].SDK, pacingTargets()[i/len(names)], o)
				}
			}
			within(t, "attempts at the spent account/calls", ratio(len(spent.Records()), len(calls)), 1, 1)
		})
	}
}
