package compile

import (
	"slices"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// label is a place in the code, and how many `with` statements are open there.
type label struct{ id, withs int }

// assembler gathers a function's code, with labels' ids in place of jumps.
type assembler struct {
	code       []bytecode.Instruction
	places     []int // by label
	file, line int
}

func (a *assembler) newLabel(withs int) label {
	a.places = append(a.places, 0)
	return label{len(a.places) - 1, withs}
}

func (a *assembler) place(l label) { a.places[l.id] = len(a.code) }

// emit returns the instruction, which is valid until the next is emitted.
func (a *assembler) emit(op bytecode.Op, args ...int) *bytecode.Instruction {
	in := bytecode.Instruction{Op: op, File: a.file, Line: a.line}
	copy(in.Args[:], args)
	a.code = append(a.code, in)
	return &a.code[len(a.code)-1]
}

func (a *assembler) branch(to label, op bytecode.Op, args ...int) *bytecode.Instruction {
	in := a.emit(op, args...)
	in.Jump = to.id
	return in
}

// assemble resolves the labels, and removes the jumps that nested blocks leave behind.
func (a *assembler) assemble() []bytecode.Instruction {
	code := a.code
	for i := range code {
		if code[i].Op.Shape().Branches {
			code[i].Jump = a.places[code[i].Jump]
		}
	}
	for before := 0; before != len(code); {
		before = len(code)
		shortenJumps(code)
		skipKnownTests(code)
		code = removeIdle(code)
	}
	for i := range code {
		if code[i].Op == bytecode.Jump && code[code[i].Jump].Op == bytecode.Return {
			code[i] = bytecode.Instruction{Op: bytecode.Return, File: code[i].File, Line: code[i].Line}
		}
	}
	return code
}

// shortenJumps skips what is sure to jump again: a Jump, or the test that just failed,
// as in an `else` chain that has its value.
func shortenJumps(code []bytecode.Instruction) {
	for i := len(code) - 1; i >= 0; i-- {
		in := &code[i]
		for in.Op.Shape().Branches {
			to := code[in.Jump]
			if to.Op != bytecode.Jump && (in.Op != bytecode.IsUndefined || to.Op != in.Op || to.Args != in.Args) {
				break
			}
			in.Jump = to.Jump
		}
	}
}

// possibly says what a function's result may be on reaching an instruction.
type possibly uint8

const (
	possiblyUnset possibly = 1 << iota
	possiblySet
)

// skipKnownTests removes the test with which each `else` and default starts, where it
// is known whether the function has a value yet.
func skipKnownTests(code []bytecode.Instruction) {
	isTest := func(in bytecode.Instruction) bool { return in.Op == bytecode.IsUndefined && in.Args[0] == result }
	states := resultStates(code)
	for i := range code {
		if in := &code[i]; in.Op.Shape().Branches && states[i] == possiblyUnset && !isTest(*in) && isTest(code[in.Jump]) {
			in.Jump++
		}
	}
	for i, state := range resultStates(code) {
		if in := &code[i]; isTest(*in) && state != possiblyUnset|possiblySet {
			in.Op, in.Args = bytecode.Jump, [3]int{}
			if state == possiblyUnset {
				in.Jump = i + 1
			}
		}
	}
}

// resultStates returns, for each instruction, what the result may be on reaching it.
func resultStates(code []bytecode.Instruction) []possibly {
	states := make([]possibly, len(code)+1)
	states[0] = possiblyUnset
	for before := []possibly(nil); !slices.Equal(before, states); {
		before = slices.Clone(states)
		for i, in := range code {
			passed, failed := states[i], states[i]
			switch {
			case in.Op == bytecode.Jump:
				passed = 0
			case in.Args[0] != result || passed == 0:
			case in.Op == bytecode.IsUndefined:
				passed, failed = passed&possiblyUnset, failed&possiblySet
			case in.Op.Shape().Args[0] == bytecode.Written:
				passed = possiblySet
			}
			states[i+1] |= passed
			if in.Op.Shape().Branches {
				states[in.Jump] |= failed
			}
		}
	}
	return states[:len(code)]
}

// removeIdle drops what cannot be reached, and jumps to the next instruction. The
// final Return always stays.
func removeIdle(code []bytecode.Instruction) []bytecode.Instruction {
	reached, moved := make([]bool, len(code)+1), make([]int, len(code))
	reached[0], reached[len(code)-1] = true, true
	var kept []bytecode.Instruction
	for i, in := range code { // a jump backwards is to a Next that was reached before
		moved[i] = len(kept)
		if !reached[i] {
			continue
		}
		if in.Op.Shape().Branches {
			reached[in.Jump] = true
		}
		if in.Op != bytecode.Jump {
			reached[i+1] = true
		} else if in.Jump == i+1 {
			continue
		}
		kept = append(kept, in)
	}
	for i := range kept {
		if kept[i].Op.Shape().Branches {
			kept[i].Jump = moved[kept[i].Jump]
		}
	}
	return kept
}
