package filter_test

import (
	"fmt"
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

const tenPastMidnight = `"until":"2026-01-01T00:10Z"`

func withOverride(meter string, figure, override int) string {
	return teamLimit(statusSection+",", fmt.Sprintf(`%[1]q:%[2]d,"overrides":{"a":{%[1]q:%[3]d,%[4]s}}`, meter, figure, override, tenPastMidnight))
}

func TestRemovingAnOverrideLeavesNoDebt(t *testing.T) {
	for where, more := range localAndFleet {
		for _, after := range []time.Duration{time.Second, 11 * time.Minute} { // before it expires, and after
			h := start(t, host.Config{Plugin: teamLimit(more, `"tpd":1000000,"overrides":{"a":{"tpd":20000000,`+tenPastMidnight+`}}`)})
			expect(t, h.Do(fromTeam("a"), always(usage(15_000_000, 0))), 200)
			h.Advance(after)
			same(t, "reload", h.Reload(teamLimit(more, `"tpd":1000000`)), nil)
			near(t, fmt.Sprint(where, " after ", after), untilAdmitted(h), 0, time.Second)
		}
	}
}

func TestACallThatOutlastsItsOverrideLeavesNoDebt(t *testing.T) {
	h := start(t, host.Config{Plugin: withOverride("tpm", 1000, 100_000)})
	h.Advance(10*time.Minute - time.Second)
	answer := usage(10, 9000)
	answer.Delay = 30 * time.Second
	late := h.Start(fromTeam("a"), always(answer))
	h.Advance(15 * time.Second)
	near(t, "meanwhile", untilAdmitted(h), 0, 0)
	late.Wait()
	near(t, "afterwards", untilAdmitted(h), 0, time.Second)
}

func TestAnOverrideErasesNoUse(t *testing.T) {
	// Ten minutes refill 7 of 1,000 a day, and a tenth or ten times that under the override. The last minute refills 1.
	for override, want := range map[int]string{0: "l a tpd 893/1000", 100: "l a tpd 899/1000", 10_000: "l a tpd 832/1000"} {
		h := start(t, host.Config{Plugin: teamLimit(statusSection+",", `"tpd":1000`)})
		expect(t, h.Do(fromTeam("a"), always(usage(900, 0))), 200)
		same(t, "reload", h.Reload(withOverride("tpd", 1000, override)), nil)
		h.Do(fromTeam("a"), always(usage(1, 1)))
		h.Advance(11 * time.Minute)
		same(t, fmt.Sprint("after ", override), levels(askStatus(t, h)), want)
	}
}

func TestAWaitEndsWithALowerOverride(t *testing.T) {
	h := start(t, host.Config{Plugin: withOverride("rpd", 10, 1)})
	expect(t, h.Do(fromTeam("a"), nil), 200)
	expect(t, h.Do(fromTeam("a"), nil), 429, "x-llmlimit-wait-ms", "600000")
	near(t, "the wait in the status", time.Duration(askStatus(t, h).Buckets[0].Meters[0].WaitMs)*time.Millisecond, 10*time.Minute, time.Second)
	h.Advance(10 * time.Minute)
	expect(t, h.Do(fromTeam("a"), nil), 200)
}

func TestTheStatusWaitHoldsAfterARaise(t *testing.T) {
	h := start(t, host.Config{Plugin: teamLimit(statusSection+",", `"tpm":1000`)})
	expect(t, h.Do(fromTeam("a"), always(usage(9000, 0))), 200)
	same(t, "reload", h.Reload(teamLimit(statusSection+",", `"tpm":1500`)), nil)
	wait := time.Duration(askStatus(t, h).Buckets[0].Meters[0].WaitMs) * time.Millisecond
	near(t, "the wait", wait, 140*time.Second, time.Second)
	h.Advance(wait)
	near(t, "what is left of it", untilAdmitted(h), 0, time.Second)
}

func TestARaiseForgivesAShare(t *testing.T) {
	const shared = `"per":[],"shares":{"a":1,"b":1},"tpm":`
	h := start(t, host.Config{Plugin: teamLimit("", shared+"100000")})
	expect(t, h.Do(fromTeam("b"), nil), 200)
	expect(t, h.Do(fromTeam("a"), always(usage(900_000, 0))), 200)
	same(t, "reload", h.Reload(teamLimit("", shared+"200000")), nil)
	expect(t, h.Do(fromTeam("b"), always(usage(50_000, 0))), 200) // so that there is nothing to borrow
	near(t, "the wait", untilAdmitted(h), 0, time.Second)
}
