package eval

import (
	"cmp"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// machine is the state of one evaluation, reused by the next.
type machine struct {
	budget
	callState
	program   *Program
	plan      *Plan
	options   Options
	registers []Value
	pc        int32 // the last instruction that could halt
	input     Value // as given, whatever `with` has done since
	now       Value // undefined until the policy reads the time
	args      [maxBuiltinArgs]Value
}

func newMachine(p *Program) *machine {
	m := &machine{program: p, plan: p.plan}
	m.registers = append(make([]Value, p.plan.locals, int(p.plan.locals)+len(p.plan.constants)), p.plan.constants...)
	m.frames = make([]frame, len(p.plan.funcs))
	for i := range m.frames {
		m.frames[i].function = p.plan.funcs[i]
	}
	return m
}

func (m *machine) begin(input Value, o Options) {
	m.budget = budget{cmp.Or(o.MaxSteps, DefaultMaxSteps), cmp.Or(o.MaxBytes, DefaultMaxBytes)}
	m.options, m.input = o, input
	m.registers[bytecode.Input], m.registers[bytecode.Data] = input, m.program.data
	m.scopes++
	m.rootScope = m.scopes
	m.rescope()
}

// finish drops every reference to the input.
func (m *machine) finish() {
	clear(m.registers[:m.plan.locals])
	clear(m.args[:])
	m.forgetTransient()
	m.options, m.input, m.now = Options{}, Value{}, Value{}
}

// explain turns a panic into an error. A foreign one might quote the input.
func (m *machine) explain(cause any) *Error {
	err, ok := cause.(*Error)
	if !ok {
		err = &Error{Code: CodeInternal, Message: "the evaluator or its input failed unexpectedly"}
	}
	err.File, err.Line = m.plan.position(m.pc)
	return err
}

// run executes from pc to an opHalt. A case that continues has succeeded; one that
// leaves the switch has failed. In wasm a call costs several instructions' worth, so
// the commonest are done in place, and tested for first.
func (m *machine) run(pc int32) {
	code, r, frames := m.plan.code, m.registers, m.frames
	for {
		in := &code[pc]
		m.pc = pc
		m.steps--
		pc++
		switch op := in.op; {
		case op == bytecode.Field:
			var v Value
			if source := &r[in.b]; source.kind != KindObject {
				v = source.at(r[in.c])
			} else if c := source.collection(); c.lazy != nil {
				v = c.lazy.Get(r[in.c].text())
			} else {
				v = c.member(r[in.c].text())
			}
			r[in.a] = v
			if v.kind != KindUndefined {
				continue
			}
		case op == opRule:
			f := &frames[in.b]
			if f.scope != m.scope && f.scope != m.lastingScope {
				m.spend(0)
				r[f.result], f.caller, f.decided = Value{}, pc-1, f.start
				pc = f.start
				continue
			}
			r[in.a] = f.value
			if f.value.kind != KindUndefined {
				continue
			}
		case op == bytecode.Return:
			f := &frames[in.c]
			if f.isRule {
				if f.scope < m.rootScope {
					m.transient = append(m.transient, in.c)
				}
				f.scope, f.value = m.scope, r[f.result]
			}
			if f.isPure || m.options.Trace != nil {
				m.keep(f, r[f.result])
			}
			in, pc = &code[f.caller], f.caller+1
			r[in.a] = r[f.result]
			if r[in.a].kind != KindUndefined {
				continue
			}
		case op == bytecode.Decide:
			if r[in.a].kind == KindUndefined {
				r[in.a], frames[in.c].decided = r[in.b], pc-1
			} else {
				m.agree(in)
			}
			continue
		case op == bytecode.NotFalse:
			if !r[in.a].isFalse() {
				continue
			}
		case op == bytecode.Equal:
			x, y := &r[in.a], &r[in.b]
			if x.kind == y.kind && (x.n == y.n || x.kind == KindNumber) && (x.identical(*y) || m.equal(*x, *y)) {
				continue
			}
		case op == bytecode.Builtin:
			if m.callBuiltin(in) {
				continue
			}
		case op == bytecode.Jump:
		case op == bytecode.Next:
			if m.next(in) {
				continue
			}
		case op == bytecode.Call:
			pc = m.enter(in)
			continue
		case op == opHalt:
			return
		case m.step(in):
			continue
		}
		pc = in.jump
	}
}

// step executes one of the rarer instructions, and reports whether it succeeded.
func (m *machine) step(in *instruction) bool {
	r := m.registers
	switch in.op {
	case bytecode.Dot, bytecode.Stored:
		m.walk(r[in.c])
		v := r[in.b].at(r[in.c])
		if in.op == bytecode.Stored && !v.Defined() && r[in.c].kind == KindNumber {
			v = r[in.b].Get(r[in.c].numberText())
		}
		return m.assign(in.a, v)
	case bytecode.Move:
		r[in.a] = r[in.b]
	case bytecode.IsDefined:
		return r[in.a].Defined()
	case bytecode.IsUndefined:
		return !r[in.a].Defined()
	case bytecode.NotEqual:
		return !m.equal(r[in.a], r[in.b])
	case bytecode.IsKind:
		return int32(r[in.a].kind) == in.b
	case bytecode.Combine:
		if r[in.a].Defined() {
			m.agree(in)
		}
		r[in.a] = r[in.b]
	case bytecode.Len:
		r[in.a] = Int(int64(r[in.b].Len()))
	case bytecode.Scan:
		return r[in.b].kind >= KindArray && m.assign(in.a, r[in.b].members().as(r[in.b].kind))
	case bytecode.With:
		r[in.a] = m.replace(r[in.a], m.plan.list(in), r[in.b])
		m.rescope()
	case bytecode.Merge:
		m.walk(r[in.c])
		r[in.a] = m.merge(r[in.c], r[in.b])
	default:
		m.build(in)
	}
	return true
}

func (m *machine) assign(register int32, v Value) bool {
	m.registers[register] = v
	return v.Defined()
}

// next advances a cursor: a collection that keeps its position in n.
func (m *machine) next(in *instruction) bool {
	m.spend(0)
	r := m.registers
	cursor := &r[in.a]
	if cursor.kind < KindArray {
		return false
	}
	c, i := cursor.collection(), cursor.n
	cursor.n++
	switch {
	case cursor.kind == KindArray && i < int64(len(c.values)):
		r[in.b], r[in.c] = Int(i), c.values[i]
	case i >= int64(len(c.keys)):
		return false
	case cursor.kind == KindSet:
		r[in.b], r[in.c] = c.keys[i], c.keys[i]
	default:
		r[in.b], r[in.c] = c.keys[i], c.values[i]
	}
	return true
}

// agree checks a Decide or Combine whose target already has a value.
func (m *machine) agree(in *instruction) {
	if m.equal(m.registers[in.a], m.registers[in.b]) {
		return
	}
	f := &m.frames[in.c]
	if f.isRule {
		halt(CodeConflict, "complete rules must not produce multiple outputs: "+f.name)
	}
	halt(CodeConflict, "functions must not produce multiple outputs for same inputs: "+f.name)
}
