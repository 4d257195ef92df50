package policy

import (
	"errors"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
)

// PriceKind is something that has a price.
type PriceKind uint8

// Those before PriceRequest are for a million tokens, and so also the micros for one. The others are for one each.
const (
	PriceInput PriceKind = iota
	PriceCacheRead
	PriceCacheWrite
	PriceCacheWrite1h
	PriceCacheWrite12h
	PriceAudioInput
	PriceAudioCacheRead
	PriceImageInput
	PriceOutput
	PriceReasoning
	PriceAudioOutput
	PriceImageOutput
	PriceRequest
	PriceImage
	PriceAudioSecond
	PricePage
	PriceWebSearch
	NumPriceKinds
)

// priceKinds says what each figure follows where it is left out. That comes earlier in the list.
var priceKinds = [NumPriceKinds]struct {
	name    string
	follows PriceKind
	// times is the default's multiple of that, or 0 for a figure that follows nothing.
	times float64
}{
	{name: "input"}, {"cache_read", PriceInput, 1}, {"cache_write", PriceInput, 1}, {"cache_write_1h", PriceInput, 2},
	{"cache_write_12h", PriceCacheWrite1h, 1}, {"audio_input", PriceInput, 1}, {"audio_cache_read", PriceCacheRead, 1}, {"image_input", PriceInput, 1},
	{name: "output"}, {"reasoning", PriceOutput, 1}, {"audio_output", PriceOutput, 1}, {"image_output", PriceOutput, 1},
	{name: "request"}, {name: "image"}, {name: "audio_second"}, {name: "page"}, {name: "web_search"},
}

func (k PriceKind) String() string { return priceKinds[k].name }

// Price is what a model costs, in the currency of the budgets.
type Price struct {
	// Model is the pattern under which the price is listed.
	Model string
	Of    [NumPriceKinds]float64
	// CoversText means that tokens, or whole requests, have a price.
	CoversText bool
}

// The ways in which a price can vary, in the order in which they apply. A variation can hold those after its own.
const (
	byProvider = iota
	byHost
	byTier
	byPromptSize
	numDimensions
)

var dimensionNames = [numDimensions]string{"providers", "hosts", "tiers", "above"}

// listing is a model's entry in the price list, or a variation inside one.
type listing struct {
	price Price
	// priced is false for one that has nothing but variations.
	priced     bool
	variations [numDimensions][]variation
}

type variation struct {
	// name is a provider, a tier or a pattern for a host, with its parts. threshold is a prompt's size in tokens.
	name      string
	parts     []string
	threshold int64
	*listing
}

// resolve applies the variations that fit a call. Say that a model costs 2, and 4 in the tier "priority", and 3
// for a long prompt. A long prompt in that tier then costs 6, unless the tier has its own figure for long prompts.
func (l *listing) resolve(q *PriceQuery) (price Price, priced bool) {
	steps := [...]struct {
		dimension int
		name      string
	}{{byProvider, q.Provider}, {byHost, q.Host}, {byTier, q.Speed}, {byTier, q.Tier}, {byPromptSize, ""}}
	price, priced = l.price, l.priced
	applied := append(make([]*listing, 0, len(steps)+1), l)
	for _, step := range steps {
		for i := len(applied) - 1; i >= 0; i-- {
			owner := applied[i]
			found := closest(owner.variations[step.dimension], step.name, q.PromptTokens)
			if found != nil {
				price.scale(&owner.price, &found.price)
				applied, priced = append(applied, found.listing), priced || found.priced
			}
			if found != nil || step.dimension == byPromptSize && owner.variations[byPromptSize] != nil {
				break
			}
		}
	}
	return price, priced
}

// closest returns the variation with the highest threshold that is passed, the name itself or else the longest pattern for it.
func closest(variations []variation, name string, promptTokens int64) (best *variation) {
	for i := range variations {
		switch v := &variations[i]; {
		case v.threshold > 0:
			if promptTokens > v.threshold && (best == nil || v.threshold > best.threshold) {
				best = v
			}
		case strings.EqualFold(v.name, name):
			return v
		case len(v.parts) > 1 && matchGlob(v.parts, name) && (best == nil || isCloser(v.name, best.name)):
			best = v
		}
	}
	return best
}

// scale changes each figure as it changes from one price to another.
func (p *Price) scale(from, to *Price) {
	for kind, figure := range p.Of {
		before, after := from.Of[kind], to.Of[kind]
		switch before {
		case after:
		case 0, figure:
			p.Of[kind] = after
		default:
			p.Of[kind] = figure * after / before
		}
	}
	p.CoversText = p.CoversText || to.CoversText
}

// readListing reads figures that change those of a parent, and variations from the given dimension on.
func (p *Prices) readListing(n node, parent *listing, firstDimension int) *listing {
	l := &listing{price: parent.price, priced: parent.priced}
	var given [NumPriceKinds]bool
	var variations [numDimensions]node
	known := fields{}
	for kind := range NumPriceKinds {
		known[kind.String()] = func(n node) { l.price.Of[kind], given[kind], l.priced = n.Money(), true, true }
	}
	for dimension := firstDimension; dimension < numDimensions; dimension++ {
		known[dimensionNames[dimension]] = func(n node) { variations[dimension] = n }
	}
	n.Object(known)

	hasTokens := l.fillIn(&given, &parent.price)
	onlyVaries := variations[byProvider].Given() || variations[byHost].Given()
	if !l.priced && !onlyVaries || hasTokens && !parent.price.CoversText && (!given[PriceInput] || !given[PriceOutput]) {
		n.Fail("needs both input and output, for a million tokens each: write 0 for what is free")
	}
	l.price.CoversText = l.price.CoversText || hasTokens || given[PriceRequest]
	for dimension, list := range variations {
		list.Entries(variationNames[dimension], func(name string, value node) {
			l.variations[dimension] = append(l.variations[dimension], p.readVariation(value, l, dimension, name))
		})
	}
	p.noteDearest(&l.price)
	return l
}

// fillIn works out the figures that are left out, and reports whether any for tokens is given.
func (l *listing) fillIn(given *[NumPriceKinds]bool, parent *Price) (hasTokens bool) {
	figures := &l.price.Of
	for kind, rule := range priceKinds[:PriceRequest] {
		switch before := parent.Of[rule.follows]; {
		case given[kind]:
			hasTokens = true
		case rule.times == 0 || figures[rule.follows] == before:
		case before > 0:
			figures[kind] *= figures[rule.follows] / before
		default:
			figures[kind] = figures[rule.follows] * rule.times
		}
	}
	return hasTokens
}

var variationNames = [numDimensions]func(string) (string, error){lowerName, hostPattern, lowerName, promptSize}

func promptSize(text string) (string, error) {
	tokens, err := document.ParseCount(text)
	if err != nil || tokens == 0 {
		return "", errors.New("is not a number of tokens, such as 200k")
	}
	return strconv.FormatInt(tokens, 10), nil
}

func (p *Prices) readVariation(n node, parent *listing, dimension int, name string) variation {
	v := variation{name: name, parts: strings.Split(name, "*")}
	switch dimension {
	case byProvider:
		p.providers = append(p.providers, mentionAt(n, name))
	case byPromptSize:
		v.threshold, _ = document.ParseCount(name)
	}
	if n.Value.IsObject() {
		v.listing = p.readListing(n, parent, dimension+1)
		return v
	}
	const largestMultiple = 1000
	multiple := n.Ratio(0, largestMultiple)
	if !parent.priced {
		n.Fail("a number multiplies the prices around it, and there are none: give input and output")
	}
	v.listing = &listing{price: parent.price, priced: true}
	for kind := range PriceWebSearch {
		v.price.Of[kind] *= multiple
	}
	p.noteDearest(&v.price)
	return v
}
