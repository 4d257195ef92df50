package pricelist

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/policy"
)

// listing is a model's entry in a prices section, or a variation inside one.
type listing struct {
	figures figures
	// variations are by dimension, such as "tiers", and then by name.
	variations map[string]map[string]*listing
}

func (l *listing) set(kind policy.PriceKind, figure float64) {
	if l.figures == nil {
		l.figures = figures{}
	}
	l.figures[kind] = figure
}

func (l *listing) hasTokens() bool {
	return slices.Min(slices.Collect(maps.Keys(l.figures))) < policy.PriceRequest
}

// variation adds one if need be. No name stands for the listing itself.
func (l *listing) variation(dimension, name string) *listing {
	if name == "" {
		return l
	}
	if l.variations == nil {
		l.variations = map[string]map[string]*listing{}
	}
	if l.variations[dimension] == nil {
		l.variations[dimension] = map[string]*listing{}
	}
	if l.variations[dimension][name] == nil {
		l.variations[dimension][name] = &listing{}
	}
	return l.variations[dimension][name]
}

// text is one line of YAML, or of JSON if quote quotes every key.
func (l *listing) text(quote func(string) string) string {
	var members []string
	for _, kind := range slices.Sorted(maps.Keys(l.figures)) {
		members = append(members, quote(kind.String())+": "+decimal(l.figures[kind]))
	}
	for _, dimension := range slices.Sorted(maps.Keys(l.variations)) {
		var named []string
		for _, name := range slices.Sorted(maps.Keys(l.variations[dimension])) {
			named = append(named, quote(name)+": "+l.variations[dimension][name].text(quote))
		}
		members = append(members, quote(dimension)+": {"+strings.Join(named, ", ")+"}")
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// decimal keeps nine digits, which drops the noise of binary fractions.
func decimal(figure float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(figure, 'g', 9, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

const anyModel = "m"

// read returns the listing as policy takes it, under the name anyModel.
func (l *listing) read() (*policy.Prices, error) {
	config, err := policy.ParseConfig([]byte(`{"prices": {"` + anyModel + `": ` + l.text(strconv.Quote) + `}}`))
	if err != nil {
		return nil, err
	}
	return &config.Prices, nil
}
