package override

import (
	"slices"

	"github.com/llmlimit/llmlimit/internal/yamledit"
	"github.com/llmlimit/llmlimit/policy"
)

// plan has the entries that go before the tenant's, and the indexes of those that go away.
type plan struct {
	add  []yamledit.Map
	drop []int
}

func (t *target) plan(r Request) (p plan, err error) {
	removes, until := len(r.Figures) == 0, r.Until.Unix()
	// An entry that ends no later than the new ones would never apply again.
	for i, entry := range t.entries {
		if untilOf(entry) != 0 && (removes || untilOf(entry) <= until) {
			p.drop = append(p.drop, i)
		}
	}
	if removes {
		return p, nil
	}
	amounts, err := parseFigures(r.Figures, t.limit)
	if err != nil {
		return p, err
	}
	schedule := t.schedule(r.Now.Unix())
	lasting := schedule[len(schedule)-1].Meters
	for _, figures := range overlay(schedule, amounts, until) {
		p.add = append(p.add, entryFor(figures, lasting, amounts))
	}
	return p, nil
}

// overlay returns a schedule up to until, with new amounts. Only one entry applies at a time, so each
// repeats what an earlier override gave the other meters, and ends when that would have.
func overlay(schedule []policy.Figures, amounts map[string]int64, until int64) (steps []policy.Figures) {
	for _, earlier := range schedule {
		step := policy.Figures{Meters: slices.Clone(earlier.Meters), Until: until}
		if earlier.Until != 0 {
			step.Until = min(earlier.Until, until)
		}
		for i, m := range step.Meters {
			amount, given := amounts[m.Name]
			if given {
				step.Meters[i].Amount = amount
			}
		}
		if len(steps) > 0 && slices.Equal(steps[len(steps)-1].Meters, step.Meters) {
			steps = steps[:len(steps)-1]
		}
		steps = append(steps, step)
		if step.Until == until {
			break
		}
	}
	return steps
}
