package tune

import "slices"

// writer writes a function's regions as nested blocks. A region that is entered elsewhere
// than at its head starts with a jump table of its own, which a PC of 0 skips.
type writer struct {
	*function
	code []byte
	// depth counts the open blocks. before and around hold the depth of the block
	// that ends where a region starts, and of a region's loop.
	depth          int
	before, around map[*segment]int

	hints     []byte
	hintCount int
}

func (f *function) write(first *segment) *writer {
	w := &writer{function: f, code: slices.Clone(f.start), before: map[*segment]int{}, around: map[*segment]int{}}
	if f.unwinds {
		w.open(opBlock)
	}
	w.writeRegion(first)
	w.code = append(w.code, opUnreachable)
	if f.unwinds {
		w.code = append(w.code, opEnd, opI32Const, 1)
	}
	w.code = append(w.code, opEnd)
	return w
}

// hint says whether the branch that is written next is usually taken.
func (w *writer) hint(taken bool) {
	const size = 1
	w.hints = append(appendNumber(w.hints, len(w.code)), size, map[bool]byte{true: 1}[taken])
	w.hintCount++
}

func (w *writer) open(op byte) (depth int) {
	w.code = append(w.code, op, noResult)
	w.depth++
	return w.depth
}

func (w *writer) close() {
	w.code = append(w.code, opEnd)
	w.depth--
}

func (w *writer) writeRegion(head *segment) {
	if head.loops {
		w.around[head] = w.open(opLoop)
	}
	for _, member := range slices.Backward(head.members) {
		w.before[member] = w.open(opBlock)
	}
	if head.hasTable() {
		w.writeTable(head)
	}
	for i, p := range head.pieces {
		w.code = append(w.code, p.code...)
		switch p.op {
		case opIf:
			if p.rare {
				w.hint(false)
			}
			w.code = append(w.code, opIf, noResult)
		case opBr, opBrIf:
			w.writeBranch(p, head.pieces[i+1:])
		}
	}
	for _, member := range head.members {
		delete(w.before, member)
		w.close()
		w.writeRegion(member)
	}
	if head.loops {
		delete(w.around, head)
		w.close()
	}
}

func (s *segment) hasTable() bool {
	return slices.ContainsFunc(s.members, func(m *segment) bool { return m.entered || m.hasTable() })
}

// ahead returns the region around a segment that has yet to start.
func (w *writer) ahead(s *segment) *segment {
	for w.before[s] == 0 {
		s = s.parent
	}
	return s
}

// writeTable sends a PC on towards its segment. One that no goroutine can have traps.
func (w *writer) writeTable(head *segment) {
	leadsHere := func(s *segment) bool { return s.entered && s.within(head) }
	low, high := slices.IndexFunc(w.byPC, leadsHere), len(w.byPC)
	for !leadsHere(w.byPC[high-1]) {
		high--
	}
	w.code = append(w.code, opLocalGet, localPC)
	w.hint(false)
	toHead, toTrap := w.open(opIf), w.open(opBlock)
	w.code = append(w.code, opLocalGet, localPC)
	if low > 0 {
		w.code = append(appendConstant(w.code, low), opI32Sub)
	}
	w.code = appendNumber(append(w.code, opBrTable), high-low)
	for _, s := range w.byPC[low:high] {
		label := toTrap
		if leadsHere(s) {
			label = toHead
			if s != head {
				label = w.before[w.ahead(s)]
			}
		}
		w.code = appendNumber(w.code, w.depth-label)
	}
	w.code = appendNumber(w.code, w.depth-toTrap)
	w.close()
	w.code = append(w.code, opUnreachable)
	w.close()
}

func (w *writer) writeBranch(p piece, later []piece) {
	const unwind = 1
	label, next := unwind, false
	if t := p.target; t != nil {
		reached := t
		label = w.around[t]
		if label == 0 {
			reached = w.ahead(t)
			label = w.before[reached]
			next = len(later) == 0 && p.op == opBr && label == w.depth
		}
		if pc := 0; reached.hasTable() {
			if reached != t {
				pc = t.pc
			}
			w.code = append(appendConstant(w.code, pc), opLocalSet, localPC)
		}
	}
	if p.target == nil {
		w.hint(false)
	} else if p.op == opBrIf {
		// A segment that has such a branch ends with the other way out.
		if other := later[len(later)-1].target; other != nil && other.rare != p.target.rare {
			w.hint(other.rare)
		}
	}
	if !next {
		w.code = appendNumber(append(w.code, p.op), w.depth+p.depth-label)
	}
}

// appendConstant appends an i32.const, whose signed LEB128 needs room for a sign of 0.
func appendConstant(code []byte, n int) []byte {
	for code = append(code, opI32Const); n >= 0x40; n >>= 7 {
		code = append(code, byte(n)|0x80)
	}
	return append(code, byte(n))
}
