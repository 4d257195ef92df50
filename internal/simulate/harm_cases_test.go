package simulate

import "testing"

// Each of these workloads is worse than with no filter once one of the pacer's safeguards is taken out.
// They are short, since what a safeguard prevents lasts only until pacing steps aside.
var harmCases = map[string]string{
	"steady demand at a limit that keeps no unused refill": `
provider: {dialect: mistral, limits: {rpm: 120, burst: 1s}, window: sliding, limit_headers: none}
callers: [{sdk: curl, per_minute: 140, for: 20s}]`,

	"steady callers beside a burst at a concurrency cap": `
provider: {limits: {concurrency: 3}, limit_headers: none}
callers:
- {name: steady, retries: 0, per_minute: 90, for: 1m}
- {name: burst, burst: 90, start: 3s}`,

	"a burst of which half is refused by chance": `
provider: {dialect: mistral, limit_headers: none, faults: [{share: 50%}], latency: 3s}
callers:
- {name: burst, sdk: openai-go, burst: 250, for: 200ms, give_up: 8s}
- {name: last, burst: 1, start: 1m}`,

	"a third of a burst is refused, with headers that show room": `
provider: {limits: {rpm: 60000}, faults: [{share: 35%, wait: 1s}], latency: 3s}
callers:
- {name: burst, sdk: curl, burst: 60, for: 2s, give_up: 4s}
- {name: last, burst: 1, start: 1m}`,

	"half of all calls meet an overload": `
provider: {faults: [{class: overload, share: 50%}], latency: 4s}
callers: [{sdk: openai-go, give_up: 7s, per_minute: 120, for: 30s}]`,

	"one backend shows a spent limit, and the others room": `
provider: {limits: {rpm: 120}, faults: [{share: 25%, wait: 1s, shows_spent: true}], latency: 300ms}
callers:
- {name: burst, sdk: curl, give_up: 2s, burst: 50, for: 2s}
- {name: last, burst: 1, start: 1m}`,

	"one kind of call is refused in a burst, and another follows": `
provider: {limits: {rpm: 120}, soft: true, limit_headers: none, faults: [{when: marked, wait: 1s, shows_spent: true}], latency: 2s}
callers:
- {name: marked, body: {flavour: marked}, retries: 0, burst: 20}
- {name: other, retries: 0, per_minute: 3000, start: 200ms, for: 3s}
- {name: last, burst: 1, start: 8s}`,

	"a window of ten seconds": `
provider: {dialect: anthropic, limits: {rpm: 240, burst: 10s}, window: fixed, limit_headers: burst, hide_wait: true}
callers:
- {name: retries-off, retries: 0, per_minute: 180, for: 2m}
- {name: sdk, per_minute: 180, for: 2m}`,

	"answers that take most of the stated timeout": `
provider: {limits: {rpm: 360}, spent: 98%, latency: 24s}
callers:
- {name: burst, timeout: 30s, burst: 120, for: 500ms}
- {name: last, burst: 1, start: 2m}`,

	"a burst at one backend in four that asks for a long wait": `
provider: {limits: {rpm: 6000}, faults: [{share: 25%, wait: 20s, shows_spent: true}]}
callers:
- {name: burst, sdk: google-genai, give_up: 8s, burst: 100, for: 500ms}
- {name: last, burst: 1, start: 1m}`,

	"a burst that is refused whole, and falls back": `
provider: {faults: [{when: marked}], latency: 2s}
callers:
- {name: burst, burst: 40, for: 500ms, body: {speed: marked}, fallback: true}
- {name: last, burst: 1, start: 2m}`,

	"an SDK beside a client with no retries": `
provider: {limits: {rpm: 360}, spent: 98%}
callers:
- {name: sdk, per_minute: 100, for: 40s}
- {name: curl, sdk: curl, per_minute: 400, for: 40s}`,

	"a burst at a fixed minute": `
provider: {limits: {rpm: 120}, window: fixed}
callers:
- {name: burst, burst: 300, start: 40s, for: 500ms}
- {name: chat, per_minute: 60, for: 3m}`,
}

func TestNeverWorseWhereASafeguardIsNeeded(t *testing.T) {
	t.Parallel()
	for name, text := range harmCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, err := Parse(name, []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if found := harms(t, w, "", 1, 8); found != nil {
				t.Errorf("WORSE: %v", found)
			}
		})
	}
}
