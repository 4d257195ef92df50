package explain

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// This file reads from a trace what rego/marks.rego found in a refusal, and finds those rows in the tables.
// It holds the tables' own words, and never the error's, which may echo a key.

// The values of a mark's "by".
const (
	byOverridingPhrase = "overriding phrase"
	byCode             = "code"
	byPhrase           = "phrase"
	byStems            = "stems"
	byDenyingPhrase    = "denying phrase"
	byStatus           = "status"
	byNothing          = "nothing"
)

// mark is an entry of the tables that fits a refusal.
type mark struct {
	by string
	// text is as JSON. means is a reason, or for a code it can be a status.
	text, means string
	// kind is a phrase's: sure, loose or spent.
	kind string
}

func markOf(v eval.Value) mark {
	written := string(eval.ToJSON(v.Get("mark")))
	if words, isText := v.Get("mark").Text(); isText {
		written = strconv.Quote(words)
	}
	return mark{text(v.Get("by")), written, strings.Trim(string(eval.ToJSON(v.Get("means"))), `"`), text(v.Get("kind"))}
}

func (m mark) isPhrase() bool { return m.kind != "" }

func (m mark) meansStatus() bool { return strings.Trim(m.means, "0123456789") == "" }

func (m mark) name() string {
	switch {
	case m.isPhrase():
		return "the phrase " + m.text
	case m.by == byStems:
		return "a code with " + strings.ReplaceAll(strings.Trim(m.text, "[]"), ",", " and ")
	}
	return "the " + m.by + " " + m.text
}

func (m mark) String() string {
	switch {
	case m.by == "":
		return "its status, codes and message mean " + m.means
	case m.by == byNothing:
		return "no status, code or phrase marks a refusal, which means " + m.means
	case m.meansStatus():
		return m.name() + " stands for the status " + m.means
	}
	return m.name() + " means " + m.means
}

// reading is the run of marks.reason that gave a refusal its first reason.
type reading struct {
	// best is the step that chose. A plan from 0.1 gives no more than that.
	best eval.Step
	// seen are the marks that it looked at, and objections has the policy's word on each phrase that does not count.
	seen       []mark
	steps      map[mark]eval.Step
	objections map[mark]string
	// status is the one that it went by, words the part of the message that it read, and kinds those that it trusted.
	status, words string
	kinds         []string
}

func readMarks(steps []eval.Step) (finished *reading) {
	var r *reading
	for _, step := range steps {
		if r == nil {
			r = &reading{steps: map[mark]eval.Step{}, objections: map[mark]string{}}
		}
		switch strings.TrimPrefix(step.Rule, "data.llmlimit.") {
		case "marks.by_code", "marks.by_stems", "marks.by_phrase":
			m := markOf(step.Value)
			r.seen, r.steps[m], r.objections[m] = append(r.seen, m), step, text(step.Value.Get("objection"))
		case "marks.implied_status":
			r.status = string(eval.ToJSON(step.Value))
		case "marks.readable":
			r.words = text(step.Value)
		case "marks.trusted_kinds":
			for _, kind := range step.Value.Items() {
				r.kinds = append(r.kinds, text(kind))
			}
		case "marks.best_evidence":
			r.best = step
		case "marks.reason": // other rules call it too
			finished, r = r, nil
		case "refusal.marked":
			return finished
		}
	}
	return nil
}

func (r *reading) winner() mark {
	if reason, isBare := r.best.Value.Text(); isBare {
		return mark{means: reason}
	}
	return markOf(r.best.Value)
}

// row is a mark, where it is written.
type row struct {
	mark
	place string
}

// fittingRows lists the rows that have one of the reading's codes, its status, or a part of words. The provider's own come first.
func (s *sources) fittingRows(provider string, r *reading, words string) []row {
	var own, general []row
	for _, object := range s.objects {
		switch object.provider {
		case "":
			general = append(general, s.rowsIn(object, r, words)...)
		case provider:
			own = append(own, s.rowsIn(object, r, words)...)
		}
	}
	return append(own, general...)
}

func (s *sources) rowsIn(object tableObject, r *reading, words string) (rows []row) {
	add := func(m mark, at *ast.Term) { rows = append(rows, row{m, s.ofTerm(at)}) }
	wasSeen := func(by, text string) bool {
		return slices.ContainsFunc(r.seen, func(m mark) bool { return m.by == by && m.text == text })
	}
	object.Foreach(func(key, value *ast.Term) {
		list, isList := value.Value.(*ast.Array)
		switch reason := textOf(member(object, "reason")); {
		case object.table == "codes" && wasSeen(byCode, key.String()):
			add(mark{by: byCode, text: key.String(), means: textOf(value)}, key)
		case object.table == "statuses" && key.String() == r.status:
			add(mark{by: byStatus, text: r.status, means: textOf(value)}, key)
		case object.table == "code_stems" && isList:
			list.Foreach(func(stems *ast.Term) {
				m := mark{by: byStems, text: strings.ReplaceAll(stems.String(), " ", ""), means: textOf(member(object, "means"))}
				if slices.Contains(r.seen, m) {
					add(m, stems)
				}
			})
		case reason != "" && isList:
			by := cmp.Or(map[string]string{"overriding_phrases": byOverridingPhrase, "denying_phrases": byDenyingPhrase}[object.table], byPhrase)
			list.Foreach(func(phrase *ast.Term) {
				if strings.Contains(words, textOf(phrase)) {
					add(mark{by, strconv.Quote(textOf(phrase)), reason, textOf(key)}, phrase)
				}
			})
		}
	})
	return rows
}
