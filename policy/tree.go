package policy

import (
	"slices"
	"strings"
)

// The bounds of one stage's cache. Sizes are estimates, in bytes.
const (
	treeBytes   = 4 << 20
	treeEntries = 16384
	// A decision that rests on a longer value, such as a large error body, is unlikely to recur.
	longestObservation = 4 << 10
	largestEntry       = treeBytes / 8
	branchSize         = 160
	// Up to this many edges, comparing each is faster than hashing.
	fewEdges = 6
)

// tree caches decisions by the inputs that they rest on. Each inner branch names
// a fact, and has an edge for each value seen. The path to a decision holds
// every fact that its evaluation read, so a call that follows the path would
// get the same decision from the policy.
type tree[D any] struct {
	root           *branch[D]
	bytes, entries int
	// spare alternates, so that a sweep takes every second idle entry.
	spare bool
}

type branch[D any] struct {
	fact fact // the zero fact marks a leaf
	few  []edge[D]
	many map[observation]*branch[D]
	size int

	decision D
	// credit is how many sweeps a leaf will survive without another hit.
	credit uint8
}

type edge[D any] struct {
	on observation
	to *branch[D]
}

func (b *branch[D]) isLeaf() bool { return b.fact.field == nil }

func (b *branch[D]) follow(seen observation) *branch[D] {
	for i := range b.few {
		if b.few[i].on == seen {
			return b.few[i].to
		}
	}
	if b.many == nil {
		return nil
	}
	return b.many[seen]
}

func (b *branch[D]) attach(on observation, to *branch[D]) {
	if len(b.few) < fewEdges {
		b.few = append(b.few, edge[D]{on, to})
		return
	}
	if b.many == nil {
		b.many = map[observation]*branch[D]{}
	}
	b.many[on] = to
}

// find returns the cached decision for a call, or nil.
func (t *tree[D]) find(c *Call) *D {
	for b := t.root; b != nil; b = b.follow(b.fact.observe(c)) {
		if b.isLeaf() {
			b.credit = 2
			return &b.decision
		}
	}
	return nil
}

// add caches a decision of the given size, whose evaluation read the given facts of the call.
func (t *tree[D]) add(c *Call, facts []fact, decision D, size int) {
	// Evaluations that see the same values read in the same order, so the call's
	// path is normally a prefix of facts. Nothing here depends on that.
	var parent *branch[D]
	var seen observation
	onPath := map[fact]bool{}
	for b := t.root; b != nil; b = b.follow(seen) {
		if b.isLeaf() {
			return
		}
		parent, seen, onPath[b.fact] = b, b.fact.observe(c), true
	}

	top := &branch[D]{decision: decision, size: branchSize + size}
	total := top.size
	for _, f := range slices.Backward(facts) {
		if onPath[f] {
			continue
		}
		on := f.observe(c)
		if len(on.text) > longestObservation {
			return
		}
		top.size += len(on.text)
		top = &branch[D]{fact: fact{f.field, strings.Clone(f.name)}, few: []edge[D]{{on.clone(), top}}, size: branchSize + len(f.name)}
		total += top.size + len(on.text)
	}
	top.size += len(seen.text)
	total += len(seen.text)
	if total > largestEntry || len(seen.text) > longestObservation {
		return
	}

	if parent == nil {
		t.root = top
	} else {
		parent.attach(seen.clone(), top)
	}
	t.bytes += total
	t.entries++
	if t.bytes > treeBytes || t.entries > treeEntries {
		t.shrink()
	}
}

// shrink frees at least a quarter of the cache, so that its cost is spread over many additions.
func (t *tree[D]) shrink() {
	for t.bytes > treeBytes*3/4 || t.entries > treeEntries*3/4 {
		if t.sweep(t.root) {
			t.root = nil
		}
	}
}

// sweep drops half of the entries that have had no hit lately, and reports whether b is gone.
// A flood of values that never recur thus leaves the busy entries alone.
func (t *tree[D]) sweep(b *branch[D]) bool {
	if b.isLeaf() {
		if b.credit > 0 {
			b.credit--
			return false
		}
		t.spare = !t.spare
		if t.spare {
			return false
		}
		t.entries--
	} else if t.sweepEdges(b) > 0 {
		return false
	}
	t.bytes -= b.size
	return true
}

// sweepEdges returns how many of b's edges remain.
func (t *tree[D]) sweepEdges(b *branch[D]) int {
	b.few = slices.DeleteFunc(b.few, func(e edge[D]) bool { return t.sweep(e.to) })
	// A map never gives memory back, so the survivors move to a new one.
	many := b.many
	b.many = nil
	for on, to := range many {
		if !t.sweep(to) {
			b.attach(on, to)
		}
	}
	return len(b.few) + len(b.many)
}
