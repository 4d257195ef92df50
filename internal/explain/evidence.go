package explain

import (
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/policy"
)

// This file puts into words which evidence decided a refusal, and why the rest did not. The trace has
// the choice and each objection, so nothing here knows the order in which the policy weighs them.

// The names of the lines for evidence that lost, which differs from what won or agrees with it.
const lineOverruled, lineAlso = "overruled", "also"

// corrections are the rules that can overrule the marks, and what each goes by. An inner rule comes before the one that calls it.
var corrections = []struct{ rule, what string }{
	{"refusal.by_figures", "the limit that the message states"},
	{"details.google_reason", "the limit that Google's details name"},
	{"refusal.by_subscription", "the header that says a subscription is spent"},
	{"refusal.long_wait_reason", "the length of the wait"},
	{"refusal.by_headers", "what the headers say"},
	{"refusal.by_requests_left", "the room that the headers still show"},
	{"refusal.by_provider", "a 429 from a provider that has no quotas"},
	{"refusal.by_short_wait", "the short wait that the response names"},
	{"refusal.by_shared_pool", "an aggregator's use of its own key"},
	{"refusal.throttle_reason", "the rest of the response"},
	{"refusal.quota_reason", "the rest of the response"},
	{"refusal.reason", "the limit that the message states"},
}

// objections are those of marks.objection.
var objections = map[string]string{
	"misleading": "this provider's row lists it as misleading",
	"echo":       "it may be an echo of the request",
	"unspent":    "its clause does not say that anything has run out",
}

// correction returns the step that changed the reason which the marks gave, and what it went by. what is "" if none did.
func (t *trace) correction() (step eval.Step, what string) {
	final := t.step(policy.StageJudge, "refusal.reason").Value
	if !final.Defined() || eval.Equal(final, t.step(policy.StageJudge, "refusal.marked").Value) {
		return eval.Step{}, ""
	}
	for _, c := range corrections {
		step = t.step(policy.StageJudge, c.rule)
		if eval.Equal(step.Value, final) {
			return step, c.what
		}
	}
	return eval.Step{}, ""
}

// overridesClass reports a class rule of the user's that differs from the built-in one.
func (t *trace) overridesClass() bool {
	return text(t.stages[policy.StageJudge].Answer.Get("reason")) == "policy"
}

// explainEvidence gives one line to what decided, and one to each other thing that fits.
func (e *explainer) explainEvidence() {
	// overruledBy is the nearest of the rules above the marks that has had its way.
	overruledBy := ""
	weigh := func(claim, place string) {
		if overruledBy == "" {
			e.decide("evidence", claim, place)
		} else {
			e.decide(lineOverruled, claim+", but "+overruledBy+" overrules it", place)
		}
	}
	if e.overridesClass() {
		custom := e.step(policy.StageJudge, "custom.class")
		weigh("your class rule says "+text(custom.Value), e.ofStep(custom))
		overruledBy = "your class rule"
	}
	step, what := e.correction()
	if what != "" {
		weigh(what+" means "+text(step.Value), e.ofStep(step))
		overruledBy = what
	}
	r := readMarks(e.stages[policy.StageJudge].Steps)
	if r == nil {
		return
	}
	winner := r.winner()
	if winner.by == "" {
		weigh(winner.String(), e.ofStep(r.best))
		return
	}
	words := text(e.stages[policy.StageJudge].Input.Get("response").Get("error").Get("words"))
	rows := e.fittingRows(e.provider.Name, r, words)
	for _, m := range r.seen { // those that are in no table, or in none that was written in Rego
		rows = append(rows, row{m, e.ofStep(r.steps[m])})
	}
	rows = append(rows, row{winner, e.ofStep(r.best)})
	weigh(winner.String(), rows[slices.IndexFunc(rows, func(row row) bool { return row.mark == winner })].place)
	e.explainOthers(r, rows)
}

func (e *explainer) explainOthers(r *reading, rows []row) {
	winner := r.winner()
	said := map[string]bool{winner.String(): true}
	for _, row := range rows {
		claim := row.String()
		if said[claim] {
			continue
		}
		said[claim] = true
		why := r.whyLost(row.mark)
		switch {
		case row.meansStatus() && slices.Contains(r.seen, row.mark):
			if row.means == r.status && r.status != strconv.Itoa(e.response.Status) {
				e.decide(lineAlso, claim, row.place)
			}
		case row.means != winner.means:
			e.decide(lineOverruled, claim+", but "+why, row.place)
		case row.by != byStatus && !strings.Contains(winner.text, strings.Trim(row.text, `"`)): // a part of the winner is no news
			e.decide(lineAlso, claim+", but "+why, row.place)
		}
	}
}

// whyLost is for a mark that fits, and is not the winner.
func (r *reading) whyLost(m mark) string {
	winner, wasSeen := r.winner(), slices.Contains(r.seen, m)
	phrase, _ := strconv.Unquote(m.text)
	// The status is the last resort, so by then each phrase that could count has been looked at.
	triedAll := winner.by == byStatus || winner.by == byNothing
	switch {
	case r.objections[m] != "":
		return objections[r.objections[m]]
	case m.isPhrase() && !strings.Contains(r.words, phrase):
		return "it is in a quotation, an offer or the unread end of the message"
	case m.isPhrase() && (!slices.Contains(r.kinds, m.kind) || triedAll):
		return "it does not count under the status " + r.status
	case m.by == byCode && !wasSeen, m.by == byStatus && winner.by == byStatus:
		return "this provider's row gives it another meaning"
	case m.by == winner.by && m.isPhrase():
		return winner.name() + " comes first in the tables"
	case m.by == winner.by:
		return winner.name() + " is read first"
	case winner.by == byOverridingPhrase:
		return winner.name() + " outranks all other marks"
	}
	return winner.name() + " outranks it"
}
