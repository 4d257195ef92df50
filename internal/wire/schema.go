package wire

import (
	"maps"
	"math/bits"
	"strings"
	"unsafe"
)

// A node says what the scanner does with the value at one place in a document.
// Only places that a schema names are ever reported, which is what keeps a
// "usage" or a "model" in a prompt, a tool's arguments or metadata from being
// taken for the real one. An array's elements share the array's node.
type node struct {
	use use
	// tag, if not 0, tells the visitor which place this is.
	tag tag
	// proves is what a document shows by having a member at this place.
	proves features
	// members is an open-addressed table of the known members of an object.
	members []member
	// rest is the node of everything else inside the value. It has no members and no tag.
	rest *node
}

// A use is what becomes of a string, number or boolean.
type use uint8

const (
	useIgnore  use = iota
	useNumbers     // ignored, and likely to be among very many numbers
	useText        // counted towards the estimate
	useSchema      // counted with its punctuation, as the model sees a tool's definition
	useValue       // given whole to the visitor, up to maxValue
	useRaw         // the same up to MaxErrorBody, and so is a container, unless the node has members
	usePieces      // given to the visitor piece by piece
)

func (u use) counted() bool { return u == useText || u == useSchema }

// punctuation returns the tokens that each string costs beyond its text.
func (u use) punctuation() int64 {
	if u == useSchema {
		return 1
	}
	return 0
}

type tag uint8

type member struct {
	head uint64
	name string
	node *node
}

// members maps names, separated by spaces, to nodes. A name also matches in any
// letter case, and without its underscores: max_tokens matches maxTokens.
type members map[string]*node

// joined returns the members of several groups.
func joined(groups ...members) members {
	all := members{}
	for _, group := range groups {
		maps.Copy(all, group)
	}
	return all
}

// The nodes that treat all that is inside a value alike.
var (
	ignored    = uniform(useIgnore)
	numbers    = uniform(useNumbers)
	anyText    = uniform(useText)
	schemaText = uniform(useSchema)
)

func uniform(u use) *node {
	n := &node{use: u}
	n.rest = n
	return n
}

// value returns the node of a scalar that the visitor is given.
func value(t tag) *node { return &node{use: useValue, tag: t, rest: ignored} }

// object returns the node of an object of which only the listed members matter.
func object(known ...members) *node { return (&node{rest: ignored}).with(known...) }

// with sets the known members of n, and returns n.
func (n *node) with(known ...members) *node {
	all := map[string]*node{}
	for _, group := range known {
		for names, child := range group {
			for name := range strings.FieldsSeq(names) {
				all[name], all[strings.ReplaceAll(name, "_", "")] = child, child
			}
		}
	}
	n.members = make([]member, 2<<bits.Len(uint(len(all))))
	for name, child := range all {
		w := head([]byte(name)) | caseBits
		i := slot(w, len(name))
		for n.members[i&(len(n.members)-1)].node != nil {
			i++
		}
		n.members[i&(len(n.members)-1)] = member{w, name, child}
	}
	return n
}

// caseBits, set in a word, make its letters lower case.
const caseBits = ones * 0x20

func slot(w uint64, salt int) int { return int((w + uint64(salt)) * 0x9e3779b97f4a7c15 >> 48) }

// member returns the node of the member with the given unescaped name, whose head is w.
func (n *node) member(name []byte, w uint64) *node {
	w |= caseBits
	for i := slot(w, len(name)); ; i++ {
		m := &n.members[i&(len(n.members)-1)]
		if m.node == nil {
			return n.rest
		}
		if m.head == w && (unsafeString(name) == m.name || is(unsafeString(name), m.name)) {
			return m.node
		}
	}
}

// unsafeString returns p as a string without copying it. The string must not outlive the call in progress.
func unsafeString(p []byte) string { return unsafe.String(unsafe.SliceData(p), len(p)) }
