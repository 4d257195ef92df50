// Package pricelist turns LiteLLM's model_prices_and_context_window.json into a prices section.
package pricelist

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document/textfile"
)

// MaxSize bounds a list, in bytes.
const MaxSize = 64 << 20

// Section is a converted list.
type Section struct {
	YAML   string
	Models int
	// LeftOut has the list's entries that YAML lacks, and Inexact those whose price is not the whole story.
	LeftOut, Inexact Remarks
}

// Remarks has the keys of the list's entries, by what there is to say about them.
type Remarks map[string][]string

func (r Remarks) add(remark, key string) { r[remark] = append(r[remark], key) }

// Lines has one line for each remark, the commonest first.
func (r Remarks) Lines() (lines []string) {
	remarks := slices.SortedFunc(maps.Keys(r), func(a, b string) int { return cmp.Or(len(r[b])-len(r[a]), cmp.Compare(a, b)) })
	for _, remark := range remarks {
		lines = append(lines, fmt.Sprintf("%5d  %s, such as %q", len(r[remark]), remark, slices.Min(r[remark])))
	}
	return lines
}

// Convert takes the prices of the named providers. With no names it takes all whose calls can be told apart.
func Convert(text []byte, providers []string) (*Section, error) {
	list, err := parse(text)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(providers, list)
	if err != nil {
		return nil, err
	}
	s := &Section{LeftOut: Remarks{}, Inexact: Remarks{}}
	byModel := s.gather(list, chosen)
	var out strings.Builder
	out.WriteString("# From LiteLLM's price list, in US dollars: for a million tokens, or for one of anything else.\nprices:\n")
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		offers := s.onePerPlace(byModel[model])
		entry, err := fit(offers)
		if err != nil {
			return nil, fmt.Errorf("the price of %s: %w", model, err)
		}
		fmt.Fprintf(&out, "  %s: %s\n", textfile.QuoteYAML(model), entry.text(textfile.QuoteYAML))
		s.Models++
	}
	s.YAML = out.String()
	return s, nil
}

// parse returns the entries that name a provider.
func parse(text []byte) (map[string]entry, error) {
	var all any
	err := json.Unmarshal(textfile.Decode(text), &all)
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	members, _ := all.(map[string]any)
	list := map[string]entry{}
	for key, value := range members {
		fields, _ := value.(map[string]any)
		if entry(fields).provider() != "" && key != "sample_spec" {
			list[key] = fields
		}
	}
	if len(list) == 0 {
		return nil, errors.New("this is not LiteLLM's price list, as no entry has a litellm_provider")
	}
	return list, nil
}

// gather returns the usable offers for each model. A nil chosen stands for no choice.
func (s *Section) gather(list map[string]entry, chosen map[string]bool) map[string][]offer {
	byModel := map[string][]offer{}
	for key, e := range list {
		if chosen != nil && !chosen[e.provider()] {
			continue
		}
		o, err := newOffer(key, e)
		switch {
		case chosen == nil && !o.seller.recognised():
			s.LeftOut.add("llmlimit cannot tell calls to this provider from others (name it with --provider)", key)
		case err != nil:
			s.LeftOut.add(err.Error(), key)
		default:
			byModel[o.model] = append(byModel[o.model], o)
		}
	}
	return byModel
}

// onePerPlace keeps the first of the offers for a model that would apply to the same calls.
func (s *Section) onePerPlace(offers []offer) (kept []offer) {
	slices.SortFunc(offers, compareOffers)
	for _, o := range offers {
		rival := slices.IndexFunc(kept, o.competesWith)
		switch {
		case rival < 0:
			kept = append(kept, o)
			for _, remark := range o.omissions() {
				s.Inexact.add(remark, o.key)
			}
		case o.sized:
			s.LeftOut.add("it is for one size or quality of image", o.key)
		case !o.costsTheSame(kept[rival]):
			s.LeftOut.add("another entry gives the same calls another price", o.key)
		}
	}
	return kept
}
