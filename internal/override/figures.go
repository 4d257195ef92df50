package override

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/yamledit"
	"github.com/llmlimit/llmlimit/policy"
)

// parseFigures returns amounts by the names of a limit's meters.
func parseFigures(args []string, limit *policy.Limit) (map[string]int64, error) {
	var names []string
	for _, m := range limit.Meters {
		names = append(names, m.Name)
	}
	amounts := map[string]int64{}
	for _, arg := range args {
		meter, figure, isPair := strings.Cut(arg, "=")
		name, known := document.FindName(meter, names)
		_, repeated := amounts[name]
		switch {
		case !isPair:
			return nil, fmt.Errorf("%s is not METER=FIGURE, such as %s=100", document.Quote(arg), names[0])
		case !known:
			return nil, fmt.Errorf("the limit %s has no meter %s%s", limit.Name, document.Quote(meter), document.Suggest(meter, names))
		case repeated:
			return nil, fmt.Errorf("the meter %s is given twice", name)
		}
		amount, err := parseAmount(name, figure)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		amounts[name] = amount
	}
	return amounts, nil
}

func parseAmount(meter, figure string) (int64, error) {
	entry := map[string]any{"rpm": figure}
	if strings.HasPrefix(meter, "budget/") {
		entry = map[string]any{"budget": map[string]any{"day": figure}}
	}
	figures, err := readEntry(entry, entry)
	if err != nil {
		return 0, err
	}
	return figures.Meters[0].Amount, nil
}

// ParseTime reads a time as `until` does.
func ParseTime(text string) (time.Time, error) {
	figures, err := readEntry(map[string]any{"rpm": 1}, map[string]any{"rpm": 1, "until": text})
	return time.Unix(figures.Until, 0), err
}

// readEntry has policy read an override of some meters, so that arguments take the same spellings as the file.
func readEntry(meters, entry map[string]any) (policy.Figures, error) {
	limit := map[string]any{"name": "l", "scope": "proxy", "overrides": map[string]any{"t": entry}}
	maps.Copy(limit, meters)
	prices := map[string]any{"*": map[string]any{"request": 1}} // a budget needs some
	text, _ := json.Marshal(map[string]any{"limits": limit, "prices": prices})
	config, err := policy.ParseConfig(text)
	fault, hasField := errors.AsType[*document.Error](err)
	switch {
	case hasField:
		return policy.Figures{}, errors.New(fault.Reason)
	case err != nil:
		return policy.Figures{}, err
	}
	return config.Limits[0].FiguresOf("t", "", moment(0)), nil
}

// entryFor writes the meters that were asked for, and those that differ from the lasting ones.
func entryFor(figures policy.Figures, lasting []policy.Meter, asked map[string]int64) yamledit.Map {
	var entry, budget, burst yamledit.Map
	var general yamledit.List
	for i, m := range figures.Meters {
		if m.Burst != 0 && m.Burst != lasting[i].Burst {
			burst = append(burst, member(m.Name, count(m.Burst)))
		}
		_, isAsked := asked[m.Name]
		_, window, isLong := strings.Cut(m.Name, "/")
		switch {
		case !isAsked && m.Amount == lasting[i].Amount:
		case m.Unit == policy.UnitMoney:
			budget = append(budget, member(window, amountOf(m)))
		case isLong:
			general = append(general, yamledit.Map{member("unit", m.Unit.String()), member("limit", amountOf(m)), member("window", window)})
		default:
			entry = append(entry, member(m.Name, amountOf(m)))
		}
	}
	if general != nil {
		entry = append(entry, member("meters", general))
	}
	if budget != nil {
		entry = append(entry, member("budget", budget))
	}
	if burst != nil {
		entry = append(entry, member("burst", burst))
	}
	return append(entry, member("until", formatTime(figures.Until)))
}

func member(key string, value any) yamledit.Member { return yamledit.Member{Key: key, Value: value} }

func amountOf(m policy.Meter) yamledit.Number {
	if m.Unit != policy.UnitMoney {
		return count(m.Amount)
	}
	money := strconv.FormatFloat(float64(m.Amount)/policy.Micros, 'f', -1, 64)
	return yamledit.Number{YAML: money, JSON: money}
}

func count(n int64) yamledit.Number {
	return yamledit.Number{YAML: textfile.FormatCount(n), JSON: strconv.FormatInt(n, 10)}
}

func formatTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

// String says what holds now, and what follows it.
func (r *Result) String() string {
	var steps []string
	for _, figures := range r.Schedule {
		var words []string
		for _, m := range figures.Meters {
			words = append(words, m.Name+"="+amountOf(m).YAML)
		}
		if figures.Until != 0 {
			words = append(words, "until", formatTime(figures.Until))
		}
		steps = append(steps, strings.Join(words, " "))
	}
	return fmt.Sprintf("%s: %s has %s", r.Limit, r.Tenant, strings.Join(steps, ", then "))
}
