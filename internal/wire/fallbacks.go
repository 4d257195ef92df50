package wire

import (
	"slices"
	"strings"
)

// fallbackMembers let another model answer. OpenRouter and Vercel list models. Anthropic lists objects that
// name one, or says "default". LiteLLM takes both lists, and objects that map a model to its fallbacks.
var fallbackMembers = func() members {
	list := (&node{use: useValue, tag: tagFallback, rest: anyText}).with(members{"model": value(tagFallback)})
	return members{
		"models fallbacks context_window_fallbacks content_policy_fallbacks": list,
		"provider_options": (&node{use: useText, rest: anyText}).with(members{"gateway": object(members{"models": list})}),
	}
}()

const (
	// unnamedFallback stands for one whose name is not kept.
	unnamedFallback  = "?"
	maxFallbacksSize = 1024
)

func (r *Request) addFallback(name string) {
	switch {
	case name == "":
	case len(r.Fallbacks)+len(name) < maxFallbacksSize:
		r.Fallbacks += strings.ToLower(name) + " "
	case r.Fallbacks == "":
		r.Fallbacks = unnamedFallback
	}
}

// FallbackFor returns the one of the request's fallbacks that stands for the model that answered, or "" if none
// does so better than the model asked for. Both names are in lower case.
func (r *Request) FallbackFor(asked, answered string) (best string) {
	if r.Fallbacks == "" {
		return ""
	}
	words := nameWords(answered)
	most := wordsAmong(asked, words)
	for name := range strings.FieldsSeq(r.Fallbacks) {
		count := wordsAmong(name, words)
		if count > most {
			best, most = name, count
		}
	}
	return best
}

// wordsAmong counts a name's words if all are among the given ones. Gateways add to a name, and reorder it.
func wordsAmong(name string, words []string) (count int) {
	for _, word := range nameWords(name) {
		switch {
		case slices.Contains(words, word):
			count++
		case word != "latest":
			return 0
		}
	}
	return count
}
