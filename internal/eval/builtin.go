package eval

import (
	"slices"
	"strconv"
	"strings"
)

const maxBuiltinArgs = 4

// builtin is one of Rego's built-in functions.
type builtin struct {
	name string
	// params has a letter of paramLetters for each parameter.
	params string
	traits traits
	// call returns undefined if it fails. It must not keep args.
	call func(m *machine, args []Value) Value
}

// traits says how a builtin is paid for. By default the machine charges steps for
// the weight of the arguments, and memory for that of the result.
type traits uint8

const (
	// peeks marks one that does not go through its arguments, or pays for that itself.
	peeks traits = 1 << iota
	// shares marks one whose result is part of an argument, or that pays for it itself.
	shares
	// readsClock marks one whose callers' values must not outlast the evaluation.
	readsClock
)

// kinds is a set of Kind.
type kinds uint8

// paramLetters stand for number, string, array, object, set (t), list, collection and anything (x).
const paramLetters = "nsaotlcx"

// paramKinds has the kinds that each of paramLetters accepts.
var paramKinds = [len(paramLetters)]kinds{
	1 << KindNumber,
	1 << KindString,
	1 << KindArray,
	1 << KindObject,
	1 << KindSet,
	1<<KindArray | 1<<KindSet, // a list
	1<<KindArray | 1<<KindSet | 1<<KindObject, // a collection
	^kinds(1 << KindUndefined),                // anything
}

func allBuiltins() [][]builtin {
	return [][]builtin{
		comparisonBuiltins, arithmeticBuiltins, bitBuiltins, aggregateBuiltins, collectionBuiltins,
		objectBuiltins, documentBuiltins, stringBuiltins, formatBuiltins, regexBuiltins, globBuiltins,
		encodingBuiltins, cryptoBuiltins, semverBuiltins, cidrBuiltins, unitBuiltins, timeBuiltins,
	}
}

// Builtins returns the names of the built-in functions that a plan may call, sorted.
func Builtins() []string {
	var names []string
	for _, b := range slices.Concat(allBuiltins()...) {
		names = append(names, b.name)
	}
	slices.Sort(names)
	return names
}

type linkedBuiltin struct {
	builtin
	accepts []kinds // by parameter
}

func linkBuiltin(name string) (linkedBuiltin, bool) {
	for _, family := range allBuiltins() {
		if i := slices.IndexFunc(family, func(b builtin) bool { return b.name == name }); i >= 0 {
			linked := linkedBuiltin{builtin: family[i]}
			for _, letter := range linked.params {
				linked.accepts = append(linked.accepts, paramKinds[strings.IndexRune(paramLetters, letter)])
			}
			return linked, true
		}
	}
	return linkedBuiltin{}, false
}

// callBuiltin executes a Builtin instruction, and reports whether it gave a value.
func (m *machine) callBuiltin(in *instruction) bool {
	b, list := &m.plan.builtins[in.b], m.plan.list(in)
	args := m.args[:len(list)]
	for i, register := range list {
		args[i] = m.registers[register]
		if b.accepts[i]&(1<<args[i].kind) == 0 {
			m.wrongType(i)
			return false
		}
		if b.traits&peeks == 0 {
			m.walk(args[i])
		}
	}
	v := b.call(m, args)
	if v.p != nil && b.traits&shares == 0 {
		m.allocate(v.weigh())
	}
	return m.assign(in.a, v)
}

// reject makes the current builtin fail. The reason must not quote an argument.
func (m *machine) reject(code, reason string) Value {
	if m.options.Strict {
		halt(code, m.plan.builtins[m.plan.code[m.pc].b].name+": "+reason)
	}
	return Value{}
}

// fail rejects an argument for its value.
func (m *machine) fail(reason string) Value { return m.reject(CodeBuiltin, reason) }

// wrongType rejects args[index] for its type, or for that of something within it.
func (m *machine) wrongType(index int) Value {
	return m.reject(CodeType, "operand "+strconv.Itoa(index+1)+" has the wrong type")
}

// integers reads the arguments from args[first] on, which must all be whole.
func (m *machine) integers(args []Value, first int) (ints [maxBuiltinArgs]int, ok bool) {
	for i, arg := range args[first:] {
		n, whole := arg.index()
		if !whole {
			m.wrongType(first + i)
			return ints, false
		}
		ints[i] = int(n)
	}
	return ints, true
}

func allOfKind(items []Value, kind Kind) bool {
	for i := range items {
		if items[i].kind != kind {
			return false
		}
	}
	return true
}

func intValue(n int) Value { return Int(int64(n)) }

func arrayOf[T any](items []T, convert func(T) Value) Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	return Array(values...)
}
