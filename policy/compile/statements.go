package compile

import (
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// undefined is the operand for the pool's first constant.
var undefined = bytecode.Const(0)

// stmt lowers one statement of the IR.
func (f *funcLowering) stmt(stmt ir.Stmt) {
	if at := stmt.GetLocation(); at.Row > 0 {
		f.locate(f.policy.Static.Files[at.File].Value, at.Row)
	}
	if !f.control(stmt) && !f.condition(stmt) && !f.assignment(stmt) && !f.construction(stmt) {
		f.fault("llmlimit cannot run the plan statement %T", stmt)
	}
}

// locate sets the position of what follows. Generated code has no file.
func (f *funcLowering) locate(file string, line int) {
	f.line = 0
	if file != "<query>" {
		f.file, f.line = intern(&f.plan.Files, file), line
	}
}

func (f *funcLowering) fault(format string, args ...any) {
	var at *ast.Location
	if f.line > 0 {
		at = &ast.Location{File: f.plan.Files[f.file], Row: f.line}
	}
	f.faults = append(f.faults, ast.NewError(ast.CompileErr, at, format, args...))
}

// control, like the three after it, reports whether stmt was of its kind.
func (f *funcLowering) control(stmt ir.Stmt) bool {
	switch s := stmt.(type) {
	case *ir.NopStmt:
	case *ir.BlockStmt:
		f.blocks(s)
	case *ir.BreakStmt:
		f.leave(f.exit(int(s.Index)))
	case *ir.ScanStmt:
		f.scan(s)
	case *ir.NotStmt:
		f.not(s.Block)
	case *ir.WithStmt:
		f.with(s)
	case *ir.CallStmt:
		f.call(s)
	case *ir.CallDynamicStmt:
		f.callDynamic(s)
	case *ir.ReturnLocalStmt:
		f.move(result, f.local(s.Source))
		f.leave(f.done)
	default:
		return false
	}
	return true
}

func (f *funcLowering) condition(stmt ir.Stmt) bool {
	switch s := stmt.(type) {
	case *ir.EqualStmt:
		f.test(bytecode.Equal, f.operand(s.A), f.operand(s.B))
	case *ir.NotEqualStmt:
		if s.B.Value == ir.Bool(false) {
			f.test(bytecode.NotFalse, f.operand(s.A))
		} else {
			f.test(bytecode.NotEqual, f.operand(s.A), f.operand(s.B))
		}
	case *ir.IsArrayStmt:
		f.test(bytecode.IsKind, f.operand(s.Source), int(bytecode.Array))
	case *ir.IsObjectStmt:
		f.test(bytecode.IsKind, f.operand(s.Source), int(bytecode.Object))
	case *ir.IsSetStmt:
		f.test(bytecode.IsKind, f.operand(s.Source), int(bytecode.Set))
	case *ir.IsDefinedStmt:
		// Only the block that merges a rule's value asks this of the result.
		if source := f.local(s.Source); source != result {
			f.test(bytecode.IsDefined, source)
		}
	case *ir.IsUndefinedStmt:
		f.test(bytecode.IsUndefined, f.local(s.Source))
	default:
		return false
	}
	return true
}

func (f *funcLowering) assignment(stmt ir.Stmt) bool {
	switch s := stmt.(type) {
	case *ir.AssignVarStmt:
		f.assign(s.Target, s.Source)
	case *ir.AssignVarOnceStmt:
		f.decide(s.Target, s.Source)
	case *ir.ResetLocalStmt:
		if target := f.local(s.Target); target != result {
			f.move(target, undefined)
		}
	case *ir.AssignIntStmt:
		f.set(s.Target, f.constant(bytecode.Number, strconv.FormatInt(s.Value, 10)))
	case *ir.MakeNumberIntStmt:
		f.set(s.Target, f.constant(bytecode.Number, strconv.FormatInt(s.Value, 10)))
	case *ir.MakeNumberRefStmt:
		f.set(s.Target, f.constant(bytecode.Number, jsonNumber(f.policy.Static.Strings[s.Index].Value)))
	case *ir.MakeNullStmt:
		f.set(s.Target, f.constant(bytecode.Null, ""))
	case *ir.DotStmt:
		f.dot(s)
	case *ir.LenStmt:
		f.emit(bytecode.Len, f.local(s.Target), f.operand(s.Source))
	default:
		return false
	}
	return true
}

func (f *funcLowering) construction(stmt ir.Stmt) bool {
	switch s := stmt.(type) {
	case *ir.MakeArrayStmt:
		f.startCollection(s.Target, bytecode.Array)
	case *ir.MakeObjectStmt:
		f.startCollection(s.Target, bytecode.Object)
	case *ir.MakeSetStmt:
		f.startCollection(s.Target, bytecode.Set)
	case *ir.ArrayAppendStmt:
		f.add(s.Array, bytecode.Append, s.Value)
	case *ir.SetAddStmt:
		f.add(s.Set, bytecode.Append, s.Value)
	case *ir.ResultSetAddStmt:
		f.emit(bytecode.Append, result, f.local(s.Value))
	case *ir.ObjectInsertStmt:
		if value, ok := s.Value.Value.(ir.Local); !ok || !f.opened[value] {
			f.add(s.Object, bytecode.Insert, s.Key, s.Value)
		}
	case *ir.ObjectInsertOnceStmt:
		f.add(s.Object, bytecode.InsertOnce, s.Key, s.Value)
	case *ir.ObjectMergeStmt:
		f.emit(bytecode.Merge, f.local(s.Target), f.local(s.A), f.local(s.B))
	default:
		return false
	}
	return true
}

func (f *funcLowering) move(target, source int) {
	if target != source {
		f.emit(bytecode.Move, target, source)
	}
}

func (f *funcLowering) assign(target ir.Local, source ir.Operand) {
	if local, ok := source.Value.(ir.Local); ok && !f.steady(local) {
		f.move(f.local(target), f.local(local))
	} else {
		f.set(target, f.operand(source))
	}
}

// decide gives a rule or function its value, which must agree with any that it has.
func (f *funcLowering) decide(target ir.Local, value ir.Operand) {
	local, isLocal := value.Value.(ir.Local)
	_, isShared := f.shared[local]
	switch source := f.operand(value); {
	case source == result:
	case isLocal && isShared && target == f.source.Return:
		f.emit(bytecode.Combine, result, source)
	case f.answerOnce:
		f.emit(bytecode.Decide, result, source)
		f.leave(f.done)
	default:
		f.emit(bytecode.Decide, f.local(target), source)
	}
}

func (f *funcLowering) dot(s *ir.DotStmt) {
	source, isLocal := s.Source.Value.(ir.Local)
	f.stored[s.Target] = isLocal && f.stored[source]
	op, key := bytecode.Dot, f.operand(s.Key)
	if _, ok := f.pool.text(key); ok {
		op = bytecode.Field
	} else if f.stored[s.Target] {
		op = bytecode.Stored
	}
	f.test(op, f.local(s.Target), f.operand(s.Source), key)
}
