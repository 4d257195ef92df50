package e2e

import (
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
			config := rig.PoolConfig(rig.PoolUpstream("east", ports["east"]), rig.With(rig.PoolUpstream("west", ports["west"]), rig.Object{"tier": 2}))
			for _, target := range pacingTargets() {
				url := rig.Start(t, rig.Setup{Target: target, Config: rig.JSON(config), Pooled: ports}).URL
				for _, name := range names { // each has a model of its own, so none learns from another's failure
					calls = append(calls, sdk.Call{SDK: name, URL: url, Key: rig.TeamKey, Model: string(name), Prompt: "Hello", MaxTokens: 16, Stream: true})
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
