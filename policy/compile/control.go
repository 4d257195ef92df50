package compile

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// savedRoot is input or data, and the local that keeps its value during a `with`.
type savedRoot struct{ root, saved int }

// here returns a new label, to be placed at the present depth of `with`.
func (f *funcLowering) here() label { return f.newLabel(len(f.withs)) }

// exit returns where the block goes on failure that is levels out from the innermost.
func (f *funcLowering) exit(levels int) label { return f.exits[max(0, len(f.exits)-1-levels)] }

// test emits an instruction whose failure ends the innermost block.
func (f *funcLowering) test(op bytecode.Op, args ...int) *bytecode.Instruction {
	return f.branch(f.exit(0), op, args...)
}

// leave jumps to a label, undoing each `with` on the way out.
func (f *funcLowering) leave(to label) {
	for _, with := range slices.Backward(f.withs[to.withs:]) {
		f.emit(bytecode.With, with.root, with.saved)
	}
	f.branch(to, bytecode.Jump)
}

// stmts lowers statements that go to exit on failure, and fall through otherwise.
func (f *funcLowering) stmts(stmts []ir.Stmt, exit label) {
	f.exits = append(f.exits, exit)
	for _, stmt := range stmts {
		f.stmt(stmt)
	}
	f.exits = f.exits[:len(f.exits)-1]
}

// nested lowers a block whose failure ends only itself.
func (f *funcLowering) nested(block *ir.Block) {
	end := f.here()
	f.stmts(block.Stmts, end)
	f.place(end)
}

func (f *funcLowering) blocks(s *ir.BlockStmt) {
	if dot, op, ok := asOpen(s); ok {
		f.opened[dot.Target] = true
		f.emit(op, f.local(dot.Target), f.operand(dot.Source), f.operand(dot.Key))
		return
	}
	for _, block := range s.Blocks {
		f.nested(block)
	}
}

// asOpen recognises the plan for a step of a head such as p[a][b]: look the key up,
// or else make a collection. Run as written, it would change another rule's value
// where OPA's interpreter reports a conflict.
func asOpen(s *ir.BlockStmt) (dot *ir.DotStmt, op bytecode.Op, ok bool) {
	if len(s.Blocks) != 1 || len(s.Blocks[0].Stmts) != 2 {
		return nil, 0, false
	}
	lookup, ok := s.Blocks[0].Stmts[0].(*ir.BlockStmt)
	if !ok || len(lookup.Blocks) != 1 || len(lookup.Blocks[0].Stmts) != 2 {
		return nil, 0, false
	}
	dot, ok = lookup.Blocks[0].Stmts[0].(*ir.DotStmt)
	if !ok {
		return nil, 0, false
	}
	switch otherwise := s.Blocks[0].Stmts[1].(type) {
	case *ir.MakeObjectStmt:
		return dot, bytecode.OpenObject, otherwise.Target == dot.Target
	case *ir.MakeSetStmt:
		return dot, bytecode.OpenSet, otherwise.Target == dot.Target
	}
	return nil, 0, false
}

func (f *funcLowering) scan(s *ir.ScanStmt) {
	cursor, next, end := f.temporary(), f.here(), f.here()
	f.stored[s.Value] = f.stored[s.Source]
	f.branch(end, bytecode.Scan, cursor, f.local(s.Source))
	f.place(next)
	f.branch(end, bytecode.Next, cursor, f.local(s.Key), f.local(s.Value))
	f.stmts(s.Block.Stmts, next)
	f.leave(next)
	f.place(end)
}

// not lowers a negation. The plan for a negated body sets a flag on success and tests
// it at the end, but never clears it, so it would be stale in a loop. A body with one
// way to succeed needs no flag. Any other runs to its end, as in OPA's interpreter,
// since a later try may meet a conflict.
func (f *funcLowering) not(block *ir.Block) {
	stmts := block.Stmts
	if last := len(stmts) - 1; last > 0 {
		if flag, ok := stmts[last].(*ir.IsDefinedStmt); ok && flag.Source != ir.Input {
			if !setsOnlyLast(stmts[:last], flag.Source) {
				f.move(f.local(flag.Source), undefined)
				f.nested(&ir.Block{Stmts: stmts[:last]})
				f.test(bytecode.IsUndefined, f.local(flag.Source))
				return
			}
			stmts = stmts[:last-1]
		}
	}
	end := f.here()
	f.stmts(stmts, end)
	f.leave(f.exit(0))
	f.place(end)
}

// setsOnlyLast reports whether the last statement sets a flag, and no other does.
func setsOnlyLast(stmts []ir.Stmt, flag ir.Local) bool {
	var first ir.Stmt
	eachStmt(&ir.Block{Stmts: stmts}, func(stmt ir.Stmt, _ *ir.Block) {
		if set, ok := stmt.(*ir.AssignVarStmt); ok && set.Target == flag && first == nil {
			first = stmt
		}
	})
	return first == stmts[len(stmts)-1]
}

func (f *funcLowering) with(s *ir.WithStmt) {
	with, after, outer := savedRoot{f.local(s.Local), f.temporary()}, f.here(), f.exit(0)
	f.move(with.saved, with.root)
	path := make([]int, len(s.Path))
	for i, key := range s.Path {
		path[i] = f.text(key)
	}
	f.emit(bytecode.With, with.root, f.operand(s.Value)).List = path

	f.withs = append(f.withs, with)
	failed := f.here()
	f.stmts(s.Block.Stmts, failed)
	f.leave(after)
	f.place(failed)
	f.leave(outer)
	f.withs = f.withs[:len(f.withs)-1]
	f.place(after)
}

func (f *funcLowering) call(s *ir.CallStmt) {
	if f.sources[s.Func] != nil {
		f.test(bytecode.Call, f.local(s.Result), f.function(s.Func)).List = f.operandList(s.Args[2:])
		return
	}
	if _, ok := slices.BinarySearch(supportedBuiltins, s.Func); !ok {
		f.fault("undefined function %s", s.Func)
	}
	f.test(bytecode.Builtin, f.local(s.Result), intern(&f.plan.Builtins, s.Func)).List = f.operandList(s.Args)
}

var supportedBuiltins = eval.Builtins()

// callDynamic compares a path with that of each rule it could name. If none does, the
// block fails, and the plan tries the data files. If the rule is undefined, so is the
// whole reference, whose block is two levels out.
func (f *funcLowering) callDynamic(s *ir.CallDynamicStmt) {
	path, found := f.operandList(s.Path), f.here()
	for _, rule := range f.policy.Funcs.Funcs {
		if rule == f.source { // the planner puts callees first
			break
		}
		if !f.couldName(s.Path, rule) {
			continue
		}
		if len(rule.Params) > 2 {
			f.fault("llmlimit cannot look a rule up by a computed name while `with` replaces a function by a variable")
		}
		other := f.here()
		for i, segment := range s.Path {
			if _, computed := segment.Value.(ir.Local); computed {
				f.branch(other, bytecode.Equal, path[i], f.constant(bytecode.String, rule.Path[i]))
			}
		}
		f.branch(f.exit(2), bytecode.Call, f.local(s.Result), f.function(rule.Name))
		f.leave(found)
		f.place(other)
	}
	f.leave(f.exit(0))
	f.place(found)
}

func (f *funcLowering) couldName(path []ir.Operand, rule *ir.Func) bool {
	if len(path) != len(rule.Path) {
		return false
	}
	ref := ast.DefaultRootRef
	for i, segment := range rule.Path {
		if index, ok := path[i].Value.(ir.StringIndex); ok && f.policy.Static.Strings[index].Value != segment {
			return false
		}
		if i > 0 { // the first is the generation
			ref = ref.Append(ast.StringTerm(segment))
		}
	}
	return !isFunction(f.compiler, ref)
}
