package compile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ir"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// body is the state for one rule body, within which the planner numbers locals
// afresh. Most are written once, so they need no instruction of their own: they can
// stand for a constant, another local, or a literal made in one step.
type body struct {
	uses      map[ir.Local]*use
	operands  map[ir.Local]int
	literals  map[ir.Local]*literal // those whose items are still being gathered
	stored    map[ir.Local]bool     // found by following keys from data
	opened    map[ir.Local]bool     // already a member of the object being built
	nextLocal int
}

// use is what a body does with a local.
type use struct {
	writes, additions int
	tested            bool      // for being defined, so it must really be set
	block             *ir.Block // that writes or adds to it; nil if several do
}

type literal struct {
	kind    bytecode.Kind
	items   []int // operands; keys and values alternate in an object
	missing int   // additions still to come
}

func newBody(block *ir.Block, firstLocal int) body {
	b := body{
		uses: map[ir.Local]*use{}, operands: map[ir.Local]int{}, literals: map[ir.Local]*literal{},
		stored: map[ir.Local]bool{ir.Data: true}, opened: map[ir.Local]bool{},
		nextLocal: firstLocal,
	}
	eachStmt(block, b.note)
	return b
}

func (b *body) use(local ir.Local, in *ir.Block) *use {
	u := b.uses[local]
	if u == nil {
		u = &use{block: in}
		b.uses[local] = u
	}
	if u.block != in {
		u.block = nil
	}
	return u
}

// note records the statements that can write a local that another also writes, or
// that lowering may leave out.
func (b *body) note(stmt ir.Stmt, in *ir.Block) {
	switch s := stmt.(type) {
	case *ir.AssignVarStmt:
		b.use(s.Target, in).writes++
	case *ir.AssignIntStmt:
		b.use(s.Target, in).writes++
	case *ir.MakeNumberIntStmt:
		b.use(s.Target, in).writes++
	case *ir.DotStmt:
		b.use(s.Target, in).writes++
	case *ir.CallStmt:
		b.use(s.Result, in).writes++
	case *ir.CallDynamicStmt:
		b.use(s.Result, in).writes++
	case *ir.ObjectMergeStmt:
		b.use(s.Target, in).writes++
	case *ir.MakeArrayStmt:
		b.use(s.Target, in).writes++
	case *ir.MakeObjectStmt:
		b.use(s.Target, in).writes++
	case *ir.MakeSetStmt:
		b.use(s.Target, in).writes++
	case *ir.ArrayAppendStmt:
		b.use(s.Array, in).additions++
	case *ir.SetAddStmt:
		b.use(s.Set, in).additions++
	case *ir.ObjectInsertStmt:
		b.use(s.Object, in).additions++
	case *ir.ObjectInsertOnceStmt:
		b.use(s.Object, nil).additions++
	case *ir.IsDefinedStmt:
		b.use(s.Source, in).tested = true
	case *ir.IsUndefinedStmt:
		b.use(s.Source, in).tested = true
	}
}

// steady reports whether a local keeps its first value for as long as it is read.
func (f *funcLowering) steady(local ir.Local) bool {
	if operand, ok := f.shared[local]; ok {
		return bytecode.Index(operand) >= bytecode.FirstParam
	}
	u := f.uses[local]
	return u == nil || u.writes <= 1 && !u.tested
}

func (f *funcLowering) temporary() int {
	f.nextLocal++
	return bytecode.Local(f.nextLocal - 1)
}

func (f *funcLowering) local(local ir.Local) int {
	if operand, ok := f.shared[local]; ok {
		return operand
	}
	if _, ok := f.operands[local]; !ok {
		f.operands[local] = f.temporary()
	}
	return f.operands[local]
}

func (f *funcLowering) operand(operand ir.Operand) int {
	switch v := operand.Value.(type) {
	case ir.Local:
		return f.local(v)
	case ir.StringIndex:
		return f.text(int(v))
	}
	return f.constant(bytecode.Bool, strconv.FormatBool(operand.Value == ir.Bool(true)))
}

func (f *funcLowering) operandList(operands []ir.Operand) []int {
	list := make([]int, len(operands))
	for i, operand := range operands {
		list[i] = f.operand(operand)
	}
	return list
}

func (f *funcLowering) constant(kind bytecode.Kind, text string) int {
	return bytecode.Const(f.pool.scalar(kind, text))
}

func (f *funcLowering) text(index int) int {
	return f.constant(bytecode.String, f.policy.Static.Strings[index].Value)
}

// set gives a local the value of an operand that will not change.
func (f *funcLowering) set(local ir.Local, operand int) {
	if f.steady(local) {
		f.operands[local] = operand
	} else {
		f.emit(bytecode.Move, f.local(local), operand)
	}
}

// startCollection defers a collection whose items all follow in the same block.
func (f *funcLowering) startCollection(local ir.Local, kind bytecode.Kind) {
	u := f.uses[local]
	if !f.steady(local) || u.block == nil {
		f.emit(bytecode.Make, f.local(local), int(kind))
		return
	}
	// An addition of nothing finishes an empty literal here, and counts as one of the missing.
	f.literals[local] = &literal{kind: kind, missing: u.additions + 1}
	f.add(local, bytecode.Append)
}

// add lowers one addition to a collection.
func (f *funcLowering) add(local ir.Local, op bytecode.Op, items ...ir.Operand) {
	pending := f.literals[local]
	if pending == nil {
		f.emit(op, append([]int{f.local(local)}, f.operandList(items)...)...)
		return
	}
	pending.items = append(pending.items, f.operandList(items)...)
	pending.missing--
	if pending.missing == 0 {
		delete(f.literals, local)
		f.finishLiteral(local, pending.kind, pending.items)
	}
}

func (f *funcLowering) finishLiteral(local ir.Local, kind bytecode.Kind, items []int) {
	if !slices.ContainsFunc(items, bytecode.IsLocal) {
		f.set(local, f.constantCollection(kind, items))
		return
	}
	target := f.local(local)
	switch {
	case kind == bytecode.Array:
		f.emit(bytecode.MakeArray, target).List = items
	case kind == bytecode.Set:
		f.emit(bytecode.Make, target, int(kind))
		for _, item := range items {
			f.emit(bytecode.Append, target, item)
		}
	case !f.makeRecord(target, items):
		f.emit(bytecode.Make, target, int(kind))
		for pair := range slices.Chunk(items, 2) {
			f.emit(bytecode.Insert, target, pair[0], pair[1])
		}
	}
}

func (f *funcLowering) constantCollection(kind bytecode.Kind, operands []int) int {
	indexes := make([]int, len(operands))
	for i, operand := range operands {
		indexes[i] = bytecode.Index(operand)
	}
	return bytecode.Const(f.pool.collection(kind, indexes))
}

// makeRecord emits an object whose keys are distinct constant strings, which all
// its instances then share. It reports whether the keys are such.
func (f *funcLowering) makeRecord(target int, items []int) bool {
	pairs := slices.Collect(slices.Chunk(items, 2))
	slices.SortFunc(pairs, func(a, b []int) int {
		x, _ := f.pool.text(a[0])
		y, _ := f.pool.text(b[0])
		return strings.Compare(x, y)
	})
	var keys, values []int
	for i, pair := range pairs {
		if _, ok := f.pool.text(pair[0]); !ok || i > 0 && pair[0] == keys[i-1] {
			return false
		}
		keys, values = append(keys, pair[0]), append(values, pair[1])
	}
	f.emit(bytecode.MakeObject, target, f.constantCollection(bytecode.Set, keys)).List = values
	return true
}
