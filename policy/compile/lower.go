package compile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// lowering turns OPA's nested blocks into the flat code of package bytecode.
type lowering struct {
	compiler *ast.Compiler
	policy   *ir.Policy
	plan     bytecode.Plan
	pool     *pool
	sources  map[string]*ir.Func
	lowered  map[string]int // indexes into plan.Funcs
	faults   ast.Errors
}

// lower returns the file for the functions or queries that entries name, and for
// what they call.
func lower(c *ast.Compiler, policy *ir.Policy, entries map[string]string, data map[string]any) ([]byte, error) {
	l := &lowering{compiler: c, policy: policy, pool: newPool(), sources: map[string]*ir.Func{}, lowered: map[string]int{}}
	for _, f := range policy.Funcs.Funcs {
		l.sources[f.Name] = f
	}
	for _, query := range policy.Plans.Plans {
		l.sources[query.Name] = queryFunc(query)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		l.plan.Entries = append(l.plan.Entries, bytecode.Entry{Name: name, Func: l.function(entries[name])})
	}
	if len(l.faults) > 0 {
		return nil, l.faults
	}
	l.plan.Data = l.pool.document(data)
	l.plan.Constants = l.pool.constants
	file := l.plan.Encode()
	if _, err := eval.Load(file); errors.Is(err, eval.ErrTooLarge) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("llmlimit cannot load its own plan, which is a bug: %w", err)
	}
	return file, nil
}

// resultSet is a local that the planner never uses.
const resultSet ir.Local = -1

// queryFunc makes a query into a rule whose value is its set of results.
func queryFunc(query *ir.Plan) *ir.Func {
	start := &ir.Block{Stmts: []ir.Stmt{&ir.MakeSetStmt{Target: resultSet}}}
	return &ir.Func{
		Name:   query.Name,
		Params: []ir.Local{ir.Input, ir.Data},
		Return: resultSet,
		Blocks: append([]*ir.Block{start}, query.Blocks...),
	}
}

// function returns the index of a function, lowering it and its callees if need be.
func (l *lowering) function(name string) int {
	index, ok := l.lowered[name]
	if !ok {
		f := lowerFunc(l, l.sources[name])
		index = len(l.plan.Funcs)
		l.plan.Funcs, l.lowered[name] = append(l.plan.Funcs, f), index
	}
	return index
}

// intern returns the index of name in a table, adding it if it is new.
func intern(table *[]string, name string) int {
	if !slices.Contains(*table, name) {
		*table = append(*table, name)
	}
	return slices.Index(*table, name)
}

// funcLowering is the state for one function.
type funcLowering struct {
	*lowering
	assembler
	body
	source     *ir.Func
	shared     map[ir.Local]int // the operands of locals that outlive a body
	locals     int              // the most that any body needs
	exits      []label          // of the enclosing blocks, innermost last
	withs      []savedRoot      // of the enclosing `with` statements
	done       label
	answerOnce bool // every body gives the same value, so the first that holds is enough
}

// result is the operand that holds a function's value.
var result = bytecode.Local(bytecode.Result)

func lowerFunc(l *lowering, source *ir.Func) bytecode.Func {
	f := &funcLowering{lowering: l, source: source, answerOnce: hasOneAnswer(source)}
	f.shared = map[ir.Local]int{
		ir.Input: bytecode.Local(bytecode.Input), ir.Data: bytecode.Local(bytecode.Data), source.Return: result,
	}
	params := source.Params[2:] // input and data are not passed
	for i, param := range params {
		f.shared[param] = bytecode.Local(bytecode.FirstParam + i)
	}
	f.locals, f.done = bytecode.FirstParam+len(params), f.newLabel(0)
	f.rules(source.Blocks)
	f.place(f.done)
	f.emit(bytecode.Return)

	_, name, _ := strings.Cut(source.Name, ".") // without its generation, as in "g0."
	return bytecode.Func{Name: name, Params: len(params), Locals: f.locals, Code: f.assemble()}
}

// rules lowers a function's blocks. The planner gives each complete rule a local for
// its value, and a last block that merges that into the function's. The value goes
// straight there instead, except for an `else` chain after another rule: its later
// bodies ask whether the chain itself has a value yet.
func (f *funcLowering) rules(blocks []*ir.Block) {
	ruleValue := slices.Max(append(slices.Clone(f.source.Params), f.source.Return)) + 1
	first := bytecode.FirstParam + len(f.source.Params) - 2
	for i, block := range blocks {
		bodies, firstFree := []*ir.Block{block}, first
		f.shared[ruleValue] = result
		if chain, ok := only[*ir.BlockStmt](block); ok && f.source.Return != resultSet {
			bodies = chain.Blocks
			if i > 0 {
				f.shared[ruleValue], firstFree = bytecode.Local(first), first+1
			}
		}
		if f.source.Return == resultSet {
			delete(f.shared, ruleValue)
		}
		for _, b := range bodies {
			f.body = newBody(b, firstFree)
			f.nested(b)
			if _, ok := only[*ir.MakeObjectStmt](b); ok && i == 0 {
				f.openFixedKeys()
			}
			f.locals = max(f.locals, f.nextLocal)
		}
	}
}

// only returns the statement of a block that has just one, if it is a T.
func only[T ir.Stmt](block *ir.Block) (stmt T, ok bool) {
	if len(block.Stmts) == 1 {
		stmt, ok = block.Stmts[0].(T)
	}
	return stmt, ok
}

// hasOneAnswer reports whether all but the default rule give the same constant. OPA's
// interpreter then stops at the first, and so reads less of the input.
func hasOneAnswer(f *ir.Func) bool {
	answers := map[ir.Val]bool{}
	for _, block := range f.Blocks {
		eachStmt(block, func(stmt ir.Stmt, _ *ir.Block) {
			if assign, ok := stmt.(*ir.AssignVarOnceStmt); ok && assign.Target != f.Return {
				answers[assign.Source.Value] = true
			}
		})
	}
	for answer := range answers {
		if _, varies := answer.(ir.Local); varies {
			return false
		}
	}
	return len(answers) == 1
}

// eachStmt visits every statement within block, with the block that holds it.
func eachStmt(block *ir.Block, visit func(ir.Stmt, *ir.Block)) {
	for _, stmt := range block.Stmts {
		visit(stmt, block)
		switch s := stmt.(type) {
		case *ir.BlockStmt:
			for _, inner := range s.Blocks {
				eachStmt(inner, visit)
			}
		case *ir.ScanStmt:
			eachStmt(s.Block, visit)
		case *ir.NotStmt:
			eachStmt(s.Block, visit)
		case *ir.WithStmt:
			eachStmt(s.Block, visit)
		}
	}
}
