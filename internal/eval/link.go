package eval

import "github.com/llmlimit/llmlimit/internal/eval/bytecode"

// linker turns a decoded file into a Plan. Its methods report whether their part
// is sound; what passes cannot index out of range or loop without spending steps.
type linker struct {
	file      *bytecode.Plan
	plan      *Plan
	constants []Value
	registers []int32 // by constant; 0 until the code reads it
	tooLarge  bool
}

func (l *linker) loadConstants() bool {
	l.constants = make([]Value, 0, len(l.file.Constants))
	l.registers = make([]int32, len(l.file.Constants))
	for _, c := range l.file.Constants {
		v := l.constant(c)
		if v.kind != Kind(c.Kind) {
			return false
		}
		if v.kind >= KindArray {
			v.collection().measure(0)
			if v.collection().weight == tooHeavy {
				l.tooLarge = true
				return false
			}
		}
		l.constants = append(l.constants, v)
	}
	if l.file.Data >= len(l.constants) {
		return false
	}
	l.plan.data = l.constants[l.file.Data]
	return l.plan.data.kind == KindObject
}

// constant is undefined if c is malformed.
func (l *linker) constant(c bytecode.Constant) Value {
	items := make([]Value, len(c.Items))
	for i, item := range c.Items {
		if item >= len(l.constants) || !l.constants[item].Defined() {
			return Value{}
		}
		items[i] = l.constants[item]
	}
	switch c.Kind {
	case bytecode.Null:
		return Null()
	case bytecode.Bool:
		return Bool(c.Text == "true")
	case bytecode.Number:
		return Number(c.Text)
	case bytecode.String:
		return String(c.Text)
	case bytecode.Array:
		return Array(items...)
	case bytecode.Set:
		return Set(items...)
	case bytecode.Object:
		object := newObject(len(items) / 2)
		for i := 1; i < len(items); i += 2 {
			object.put(items[i-1], items[i])
		}
		return object.as(KindObject)
	}
	return Value{}
}

// placeFuncs puts each function's registers above those of all that it calls.
func (l *linker) placeFuncs() bool {
	p := l.plan
	p.locals = bytecode.Result + 1 // an entry's own result
	size := 2 * len(l.file.Entries)
	for _, f := range l.file.Funcs {
		placed := function{name: f.Name, result: bytecode.Result + 1, isRule: f.Params == 0}
		for i := range f.Code {
			if in := &f.Code[i]; in.Op == bytecode.Call {
				if in.Args[1] >= len(p.funcs) {
					return false
				}
				placed.result = max(placed.result, p.funcs[in.Args[1]].end)
			}
		}
		placed.end = placed.result + int32(f.Locals-bytecode.Result)
		if f.Locals < bytecode.FirstParam+f.Params || placed.end > maxLocals {
			return false
		}
		p.funcs, p.locals = append(p.funcs, placed), max(p.locals, placed.end)
		size += len(f.Code)
	}
	p.code, p.positions = make([]instruction, 0, size), make([]position, 0, size)
	return true
}

// maxLocals is a thousand times what the built-in policy needs.
const maxLocals = 1 << 18

func (l *linker) linkFuncs() bool {
	for i := range l.file.Funcs {
		source, f := &l.file.Funcs[i], &l.plan.funcs[i]
		f.start, f.last, f.isPure = int32(len(l.plan.code)), int32(len(l.plan.code)+len(source.Code)-1), true
		if len(source.Code) == 0 || source.Code[len(source.Code)-1].Op != bytecode.Return {
			return false
		}
		for at := range source.Code {
			in := &source.Code[at]
			if !l.fits(in) || !jumpsSafely(source.Code, at) || !l.link(i, in) {
				return false
			}
		}
	}
	return true
}

func jumpsSafely(code []bytecode.Instruction, at int) bool {
	to := code[at].Jump
	switch {
	case !code[at].Op.Shape().Branches:
		return true
	case to < 0 || to >= len(code):
		return false
	}
	return to > at || code[to].Op == bytecode.Next
}

// fits checks what particular operations assume about their arguments.
func (l *linker) fits(in *bytecode.Instruction) bool {
	b := in.Args[1]
	switch in.Op {
	case bytecode.Call:
		return l.file.Funcs[b].Params == len(in.List)
	case bytecode.Builtin:
		return b < len(l.plan.builtins) && len(l.plan.builtins[b].accepts) == len(in.List)
	case bytecode.Make:
		return b >= int(KindArray) && b <= int(KindSet)
	case bytecode.MakeObject:
		keys := l.constantAt(b)
		return keys.kind == KindSet && keys.Len() == len(in.List)
	case bytecode.Field:
		return l.constantAt(in.Args[2]).kind == KindString
	case bytecode.With:
		return len(in.List) <= maxNesting
	}
	return true
}

func (l *linker) constantAt(operand int) Value {
	if bytecode.IsLocal(operand) || bytecode.Index(operand) >= len(l.constants) {
		return Value{}
	}
	return l.constants[bytecode.Index(operand)]
}

func (l *linker) link(owner int, in *bytecode.Instruction) bool {
	p, f, op, shape := l.plan, &l.plan.funcs[owner], in.Op, in.Op.Shape()
	sound := in.Line <= 0 || in.File < len(p.files)
	var args [3]int32
	for i, role := range shape.Args {
		args[i] = int32(in.Args[i])
		if role == bytecode.Read || role == bytecode.Written {
			args[i] = l.register(f, in.Args[i])
			sound = sound && args[i] >= 0
		}
		if role == bytecode.Written {
			isRoot := args[i] < bytecode.Result
			sound = sound && args[i] < p.locals && isRoot == (in.Op == bytecode.With)
		}
	}
	if shape.List {
		args[2] = int32(len(p.lists))
		p.lists = append(p.lists, int32(len(in.List)))
		for _, operand := range in.List {
			register := l.register(f, operand)
			p.lists, sound = append(p.lists, register), sound && register >= 0
		}
	}
	switch op {
	case bytecode.Call:
		f.isPure = f.isPure && p.funcs[args[1]].isPure
		if len(in.List) == 0 {
			op = opRule
		}
	case bytecode.Builtin:
		f.isPure = f.isPure && p.builtins[args[1]].traits&readsClock == 0
	case bytecode.Return, bytecode.Decide, bytecode.Combine:
		args[2] = int32(owner)
	}
	p.code = append(p.code, instruction{op, args[0], args[1], args[2], f.start + int32(in.Jump)})
	p.positions = append(p.positions, position{int32(in.File), int32(in.Line)})
	return sound
}

// register returns where an operand of f lives, or -1.
func (l *linker) register(f *function, operand int) int32 {
	p, index := l.plan, int32(bytecode.Index(operand))
	switch {
	case bytecode.IsLocal(operand) && index < bytecode.Result:
		f.isPure = f.isPure && index != bytecode.Input
		return index
	case bytecode.IsLocal(operand) && f.result+index-bytecode.Result < f.end:
		return f.result + index - bytecode.Result
	case bytecode.IsLocal(operand) || int(index) >= len(l.constants):
		return -1
	}
	if l.registers[index] == 0 {
		l.registers[index] = p.locals + int32(len(p.constants))
		p.constants = append(p.constants, l.constants[index])
	}
	return l.registers[index]
}

func (l *linker) linkEntries() bool {
	p := l.plan
	for _, e := range l.file.Entries {
		if e.Func >= len(p.funcs) || !p.funcs[e.Func].isRule {
			return false
		}
		start := int32(len(p.code))
		p.entries = append(p.entries, entry{e.Name, start})
		call := instruction{op: opRule, a: bytecode.Result, b: int32(e.Func), jump: start + 1}
		p.code = append(p.code, call, instruction{op: opHalt})
		p.positions = append(p.positions, position{}, position{})
	}
	return true
}
