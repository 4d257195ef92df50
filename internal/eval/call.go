package eval

import (
	"encoding/binary"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

const (
	// costlySteps is the cost of a call above which a look-up is the cheaper.
	costlySteps = 24
	// maxKeyBytes bounds the arguments by which a function's result is remembered.
	maxKeyBytes = 4 << 10

	forever  = -1 // the scope of a value that every evaluation can use
	notScope = -2 // one that no value has
)

// callState is what a machine knows of functions. A scope is a span in which input and
// data stay the same: an evaluation, or a `with` inside it.
type callState struct {
	frames    []frame // by function: none can be running twice
	transient []int32 // rules that were given a value in this evaluation's scopes
	key       []byte  // scratch for makeKey

	// Scopes are numbered: scopes is the latest, scope the present one, and rootScope the evaluation's own.
	scopes, scope, rootScope int64
	lastingScope             int64 // forever while lasting values apply, else notScope
}

// frame is the state of a rule or function.
type frame struct {
	function
	caller  int32 // the Call in progress
	decided int32 // the instruction that gave the value

	// A rule's value, and the scope in which it holds.
	scope int64
	value Value

	costly bool   // the function's results are worth remembering
	left   budget // when it was called
	key    string // under which to remember this call's result, if any
}

// rescope follows a change of input or data.
func (m *machine) rescope() {
	input, data := m.registers[bytecode.Input], m.registers[bytecode.Data]
	sameData := data.identical(m.program.data)
	m.scope, m.lastingScope = m.rootScope, notScope
	if !sameData || input.kind != m.input.kind || !input.identical(m.input) {
		m.scopes++
		m.scope = m.scopes
	}
	// A trace must show every rule, and strictness can change a value to an error.
	if sameData && m.options.Trace == nil && !m.options.Strict {
		m.lastingScope = forever
	}
}

func (m *machine) forgetTransient() {
	for _, index := range m.transient {
		if f := &m.frames[index]; f.scope != forever {
			f.value = Value{}
		}
	}
	m.transient = m.transient[:0]
}

// enter starts the call of a function at m.pc, and returns where to go on.
func (m *machine) enter(in *instruction) int32 {
	m.spend(0)
	f, r, list := &m.frames[in.b], m.registers, m.plan.list(in)
	params := r[f.result+1:][:len(list)]
	for i, register := range list {
		params[i] = r[register]
	}
	r[f.result], f.caller, f.decided, f.left, f.key = Value{}, m.pc, f.start, m.budget, ""
	if f.costly && m.lastingScope == forever && m.makeKey(in.b, params) {
		if v, ok := m.program.results.entries[string(m.key)]; ok {
			if m.assign(in.a, v) {
				return m.pc + 1
			}
			return in.jump
		}
		f.key = string(m.key)
		for i := range params {
			params[i] = params[i].Clone() // the result may keep parts of them
		}
	}
	return f.start
}

// makeKey spells a call in m.key, and reports whether its arguments allow that.
func (m *machine) makeKey(f int32, args []Value) bool {
	key := binary.LittleEndian.AppendUint32(m.key[:0], uint32(f))
	for i := range args {
		arg := &args[i]
		if arg.kind >= KindArray || len(key)+arg.scalarWeight() > maxKeyBytes {
			return false
		}
		key = binary.LittleEndian.AppendUint64(key, uint64(arg.n))
		if arg.p == nil {
			key = append(key, byte(arg.kind))
		} else {
			key = append(append(key, ^byte(arg.kind)), arg.text()...)
		}
	}
	m.key = key
	m.spend(len(key) / bytesPerStep)
	return true
}

// keep does what is left of a Return when the function is pure, or is being traced.
func (m *machine) keep(f *frame, v Value) {
	switch {
	case !f.isPure || m.lastingScope != forever:
	case f.isRule:
		v.weigh() // sealed, since it outlives this evaluation
		f.scope = forever
	case f.key != "":
		m.program.results.put(f.key, v, len(f.key)+min(v.weigh(), f.left.bytes-m.bytes))
	case f.left.steps-m.steps > costlySteps:
		f.costly = true
	}
	if m.options.Trace == nil || !v.Defined() {
		return
	}
	if file, line := m.plan.position(f.decided); line > 0 {
		m.options.Trace(Step{Rule: f.name, File: file, Line: line, Value: v})
	}
}
