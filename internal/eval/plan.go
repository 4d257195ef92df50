package eval

import (
	"errors"
	"fmt"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// Plan is a loaded policy. It is immutable, so Programs may share it.
//
// Rego cannot recurse, so each local has a fixed place in one file of registers:
// input, data, the locals, then the constants that the code reads. An operand is
// then an index, with no frame to add and no tag to test.
type Plan struct {
	code      []instruction
	lists     []int32 // each list's length, then its registers
	positions []position
	files     []string
	funcs     []function
	builtins  []linkedBuiltin
	entries   []entry
	constants []Value // in register order
	locals    int32   // registers before the constants
	data      Value
}

// instruction has no pointers, so the collector never looks at the code.
type instruction struct {
	op bytecode.Op
	// c is an index in lists if the operation has a list, and the enclosing function
	// in a Return, Decide or Combine.
	a, b, c int32
	jump    int32
}

type position struct{ file, line int32 }

type function struct {
	name   string
	start  int32
	last   int32 // its final Return
	result int32 // its first register; the parameters follow
	end    int32 // the first register that neither it nor its callees use
	isRule bool
	isPure bool // it reads neither the input nor the clock
}

// entry's code is a call of the function, and then opHalt.
type entry struct {
	name  string
	start int32
}

// These operations are never in a file.
const (
	opHalt bytecode.Op = 0xFF - iota // ends an evaluation
	opRule                           // a Call without arguments
)

// ErrTooLarge is Load's error for data or a literal that is beyond any budget.
var ErrTooLarge = errors.New("the policy has data or a literal that is nested more than 200 deep, or expands to more than 256 MiB")

// Load reads a plan made by package compile.
func Load(plan []byte) (*Plan, error) {
	file, err := bytecode.Decode(plan)
	if err != nil {
		return nil, err
	}
	l := linker{file: file, plan: &Plan{files: file.Files}}
	for _, name := range file.Builtins {
		b, ok := linkBuiltin(name)
		if !ok {
			return nil, fmt.Errorf("the compiled policy uses the builtin %.60q, which this module lacks: upgrade the module", name)
		}
		l.plan.builtins = append(l.plan.builtins, b)
	}
	if !l.loadConstants() || !l.placeFuncs() || !l.linkFuncs() || !l.linkEntries() {
		if l.tooLarge {
			return nil, ErrTooLarge
		}
		return nil, fmt.Errorf("%w: its parts do not fit together", bytecode.ErrCorrupt)
	}
	return l.plan, nil
}

func (p *Plan) list(in *instruction) []int32 { return p.lists[in.c+1:][:p.lists[in.c]] }

func (p *Plan) position(pc int32) (file string, line int) {
	if at := p.positions[pc]; at.line > 0 {
		return p.files[at.file], int(at.line)
	}
	return "", 0
}
