package eval

import "unsafe"

// The default budgets of one evaluation. A step is one instruction, or about as
// much work inside a builtin.
const (
	DefaultMaxSteps = 1_000_000
	DefaultMaxBytes = 8 << 20
)

const (
	valueBytes      = int(unsafe.Sizeof(Value{}))
	collectionBytes = int(unsafe.Sizeof(collection{}))
	bytesPerStep    = 16
	// lazyWeight stands for a lazy object, which measuring must not read.
	lazyWeight = 4 << 10
	// tooHeavy is the weight of a value that is too large or too deep to use.
	tooHeavy = 256 << 20
)

// budget is what an evaluation has left.
type budget struct{ steps, bytes int }

// spend halts once the steps run out. The machine counts instructions without
// checking, so it calls spend(0) wherever it calls or loops.
func (b *budget) spend(steps int) {
	b.steps -= steps
	if b.steps < 0 {
		outOfSteps()
	}
}

func outOfSteps() { halt(CodeBudget, "the policy exceeded its step budget") }

// allocate must come before any allocation that can be larger than its sources.
func (b *budget) allocate(bytes int) {
	b.bytes -= bytes
	if b.bytes < 0 {
		outOfMemory()
	}
}

func outOfMemory() { halt(CodeBudget, "the policy exceeded its memory budget") }

// walk pays for going through the whole of v.
func (b *budget) walk(v Value) { b.spend(v.weigh() / bytesPerStep) }

// equal is Equal, paid for.
func (b *budget) equal(x, y Value) bool {
	if x.kind != y.kind {
		return false
	}
	b.spend(min(x.weigh(), y.weigh()) / bytesPerStep)
	return Equal(x, y)
}

// weigh returns the bytes that v would take if none of its parts were shared, which
// bounds the cost of comparing or printing it. Sharing lets a few steps build a
// value of any weight or depth, so one past the limits ends the evaluation.
func (v Value) weigh() int {
	if v.kind < KindArray {
		return v.scalarWeight()
	}
	return v.collection().weigh()
}

func (v Value) scalarWeight() int {
	if v.p == nil {
		return valueBytes
	}
	return valueBytes + int(v.n)
}

func (c *collection) weigh() int {
	if c.weight == 0 {
		c.measure(0)
	}
	if c.weight == tooHeavy {
		halt(CodeBudget, "the policy built a value that is too large or too deeply nested")
	}
	return int(c.weight)
}

// measure sets weight and depth throughout c. That also seals it: instructions
// change only what has no weight, and weigh whatever they put in a collection, so
// no constant is ever changed and no value contains itself.
func (c *collection) measure(level int) {
	if c.lazy != nil {
		c.weight = lazyWeight
		return
	}
	c.weight = tooHeavy
	if level > maxNesting {
		return
	}
	weight := collectionBytes
	for _, part := range [...][]Value{c.settled().keys, c.values} {
		for i := range part {
			if part[i].kind < KindArray {
				weight += part[i].scalarWeight()
				continue
			}
			inner := part[i].collection()
			if inner.weight == 0 {
				inner.measure(level + 1)
			}
			weight += int(inner.weight)
			c.depth = max(c.depth, inner.depth+1)
		}
	}
	if c.depth <= maxNesting {
		c.weight = int32(min(weight, tooHeavy))
	}
}
