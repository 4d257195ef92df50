package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// Selector names a fact about a call, by which calls are told apart.
type Selector struct {
	Kind SelectorKind
	// Name is the header or the claim.
	Name string
}

// SelectorKind is the part of a selector before any colon.
type SelectorKind uint8

// The kinds of selector.
const (
	SelectKey SelectorKind = iota
	SelectTenant
	SelectModel
	SelectProvider
	SelectHost
	SelectRoute
	SelectPrincipal
	SelectNamespace
	SelectHeader
	SelectClaim
	SelectUpstream
)

var selectorKinds = []string{"key", "tenant", "model", "provider", "host", "route", "principal", "namespace", "header", "claim", "upstream"}

// String returns the selector as a configuration writes it.
func (s Selector) String() string {
	if s.Name == "" {
		return selectorKinds[s.Kind]
	}
	return selectorKinds[s.Kind] + ":" + s.Name
}

// namesCaller reports whether the selector can tell one caller from another.
func (s Selector) namesCaller() bool {
	return s.Kind != SelectModel && s.Kind != SelectProvider && s.Kind != SelectUpstream
}

func parseSelector(text string) (Selector, error) {
	word, name, hasName := strings.Cut(text, ":")
	kind, ok := document.FindName(word, selectorKinds)
	if !ok {
		return Selector{}, errors.New("is not a selector" + document.Suggest(word, selectorKinds))
	}
	s := Selector{Kind: SelectorKind(slices.Index(selectorKinds, kind)), Name: strings.TrimSpace(name)}
	var err error
	switch takesName := s.Kind == SelectHeader || s.Kind == SelectClaim; {
	case takesName && s.Name == "":
		err = errors.New("needs a name, as in " + kind + ":NAME")
	case !takesName && hasName:
		err = errors.New("takes no name")
	case s.Kind == SelectHeader:
		s.Name, err = headerName(s.Name)
	case strings.Contains(s.Name, ","):
		err = errors.New("is taken as one claim: write several selectors as a list")
	default:
		_, err = matchable(s.Name)
	}
	return s, err
}

// headerName accepts the name of a header whose value may be shown.
func headerName(text string) (string, error) {
	name := strings.ToLower(text)
	switch {
	case !document.IsWord(name, "!#$%&'+-.^_`|~"):
		return "", errors.New("does not name a header")
	case name == "host":
		return "", errors.New(`is not a header that Envoy passes on: use "host" itself`)
	case wire.IsSecretHeader(name):
		return "", errors.New(`names a header that holds a credential, whose value must not reach logs or metrics: use "key"`)
	}
	return name, nil
}

func readSelector(n node) Selector {
	n.Accepts(document.ScalarKind{Kind: "selector"})
	if n.Value.IsObject() {
		n.Fail("expected a selector such as header:x-team, with no space after the colon, found a mapping")
	}
	s := document.Scalar(n, "a selector such as key or header:x-team", parseSelector)
	n.Keep(s.String())
	return s
}

func readSelectors(n node) []Selector {
	const most = 8
	list := []Selector{}
	n.List(func(item node) {
		s := readSelector(item)
		if slices.Contains(list, s) {
			item.Fail("%s is given twice", document.Quote(s.String()))
		}
		list = append(list, s)
		if len(list) > most {
			n.Fail("has more than %d selectors", most)
		}
	})
	return list
}
