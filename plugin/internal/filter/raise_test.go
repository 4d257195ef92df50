package filter_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func teamLimit(more, figures string) string {
	return `{"tenant":"header:x-team",` + more + `"limits":[{"name":"l",` + figures + `}]}`
}

// untilAdmitted returns how long a team's small call is refused.
func untilAdmitted(h *host.Host) time.Duration {
	from := h.Elapsed()
	for h.Elapsed()-from < time.Hour && h.Do(post(chatURL, "k", prompt("m", 1, `"max_tokens":1,`), "x-team", "a"), always(usage(1, 1))).Status != 200 {
		h.Advance(time.Second)
	}
	return h.Elapsed() - from
}

var localAndFleet = map[string]string{"in one proxy": "", "in a fleet": `"fleet":{"cluster":"c"},`}

func TestARaiseForgivesDebtInProportion(t *testing.T) {
	for where, more := range localAndFleet {
		for figures, want := range map[string]time.Duration{
			`"tpm":100000,"max_wait":"0s"`: 300 * time.Second,
			`"tpm":110000`:                 240 * time.Second, // 450k of debt, less 10k of new room
			`"tpm":150000`:                 80 * time.Second,
			`"tpm":200000`:                 0,
			`"tpm":100000,"overrides":{"a":{"tpm":200000}}`: 0,
		} {
			h := start(t, host.Config{Plugin: teamLimit(more, `"tpm":100000`), Workers: 2})
			expect(t, h.Do(fromTeam("a"), always(usage(600_000, 0))), 200)
			h.Advance(time.Second)
			same(t, "reload", h.Reload(teamLimit(more, figures)), nil)
			near(t, where+" with "+figures, untilAdmitted(h), want, 4*time.Second)
		}
	}
}

func TestFiguresThatVaryByCallForgiveNothing(t *testing.T) {
	plan := planOf(t, "package llmlimit.custom\n\n"+
		`limits contains {"name": "l", "tpm": to_number(object.get(input.request.headers, "x-tpm", "100000"))}`)
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","policy":"` + plan + `"}`})
	expect(t, h.Do(fromTeam("a"), always(usage(600_000, 0))), 200)
	expect(t, h.Do(chat("k", "x-team", "a", "x-tpm", "200000"), nil), 429)
	near(t, "the wait", untilAdmitted(h), 300*time.Second, 2*time.Second)
}

func TestAnOverrideExpiresAndLeavesNoDebt(t *testing.T) {
	for where, more := range localAndFleet {
		h := start(t, host.Config{Plugin: teamLimit(more, `"tpm":100000,"overrides":{"a":{"tpm":800000,"until":"2026-01-01T02:00Z"}}`)})
		h.Advance(2*time.Hour - 2*time.Second)
		expect(t, h.Do(fromTeam("a"), always(usage(700_000, 0))), 200, "x-ratelimit-limit-tokens", "800000")
		h.Advance(3 * time.Second)
		near(t, where, untilAdmitted(h), 0, time.Second)
		expect(t, h.Do(fromTeam("a"), always(usage(50_000, 0))), 200, "x-ratelimit-limit-tokens", "100000")
		expect(t, h.Do(fromTeam("a"), nil), 429)
	}
}
