// Package bytecode is the file format of a compiled policy: package compile writes
// it and package eval reads it. It must not import OPA.
//
// Plans live in users' plugin configurations, so every release must open those of
// earlier releases. Never renumber or redefine an operation or a kind; to add one,
// append it and raise Version.
package bytecode

// Version is the newest format that this release reads, and the one that it writes.
const Version = 1

// Plan is a compiled policy.
type Plan struct {
	Constants []Constant // the first is Undefined
	Data      int        // the constant that holds the data files
	Builtins  []string
	Files     []string
	Funcs     []Func // a function calls only those before it, so nothing recurses
	Entries   []Entry
}

// Entry names a function without parameters that can be evaluated.
type Entry struct {
	Name string
	Func int
}

// Func is a Rego function, or a rule if it has no parameters.
type Func struct {
	Name   string
	Params int
	Locals int // every local is below this
	Code   []Instruction
}

// Kind is the type of a constant.
type Kind uint8

// The kinds of constant.
const (
	Undefined Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
	Set
)

// Constant is a value. A collection's items are earlier constants.
type Constant struct {
	Kind  Kind
	Text  string // of a string; the JSON of a boolean or number
	Items []int  // of an object, keys and values alternate
}

// An operand is a constant's index doubled, or a local's number doubled plus one.
// Input and Data are shared by all functions. Parameters follow Result.
const (
	Input = iota
	Data
	Result
	FirstParam
)

// Local returns the operand for a local.
func Local(number int) int { return number<<1 | 1 }

// Const returns the operand for a constant.
func Const(index int) int { return index << 1 }

// IsLocal reports whether an operand is a local.
func IsLocal(operand int) bool { return operand&1 == 1 }

// Index returns an operand's local number or constant index.
func Index(operand int) int { return operand >> 1 }

// Instruction is one step. It goes to Jump when it fails, as a Rego expression
// does when it is false or undefined. Only a Next may be reached backwards.
type Instruction struct {
	Op         Op
	Args       [3]int // called A, B and C
	List       []int  // operands
	Jump       int    // an index into the function's code
	File, Line int
}

// Op is an operation.
type Op uint8

// The operations.
const (
	Jump        Op = iota // always fails
	Return                // leaves the function with Result, which starts undefined
	Move                  // A = B
	Decide                // A = B, a rule's value; a conflict if A holds another
	Combine               // as Decide, for a value that a Decide has already traced
	Equal                 // A == B
	NotEqual              // A != B
	NotFalse              // A != false
	IsDefined             // A is defined
	IsUndefined           // A is undefined
	IsKind                // A is of kind B
	Field                 // A = B[C], where C is a string
	Dot                   // A = B[C]
	Stored                // as Dot, within data, where the number 1 also finds the key "1"
	Len                   // A = count(B)
	Make                  // A = an empty collection of kind B
	MakeArray             // A = the array of List
	MakeObject            // A = the object whose keys are the set B and whose values are List
	Append                // adds B to the array or set A
	Insert                // A[B] = C
	InsertOnce            // A[B] = C; a conflict if it holds another value
	OpenObject            // A = the object being built at B[C], made if absent
	OpenSet               // likewise for a set
	Merge                 // A = the objects B and C merged, B winning
	Scan                  // A = a cursor over B; fails if B is no collection
	Next                  // B, C = the key and value at cursor A, which advances
	With                  // A, which is Input or Data, = a copy with B at the path List
	Call                  // A = function B applied to List
	Builtin               // A = builtin B applied to List
	numOps
)

// Role says what an instruction's argument is.
type Role uint8

// The roles.
const (
	Unused  Role = iota
	Read         // an operand
	Written      // an operand that is a local
	Plain        // a kind, or the index of a function or builtin
)

// Shape says which parts of an instruction an operation uses.
type Shape struct {
	Args           [3]Role
	List, Branches bool
}

var shapes = [numOps]Shape{
	Jump:        {Branches: true},
	Return:      {},
	Move:        {Args: [3]Role{Written, Read}},
	Decide:      {Args: [3]Role{Written, Read}},
	Combine:     {Args: [3]Role{Written, Read}},
	Equal:       {Args: [3]Role{Read, Read}, Branches: true},
	NotEqual:    {Args: [3]Role{Read, Read}, Branches: true},
	NotFalse:    {Args: [3]Role{Read}, Branches: true},
	IsDefined:   {Args: [3]Role{Read}, Branches: true},
	IsUndefined: {Args: [3]Role{Read}, Branches: true},
	IsKind:      {Args: [3]Role{Read, Plain}, Branches: true},
	Field:       {Args: [3]Role{Written, Read, Read}, Branches: true},
	Dot:         {Args: [3]Role{Written, Read, Read}, Branches: true},
	Stored:      {Args: [3]Role{Written, Read, Read}, Branches: true},
	Len:         {Args: [3]Role{Written, Read}},
	Make:        {Args: [3]Role{Written, Plain}},
	MakeArray:   {Args: [3]Role{Written}, List: true},
	MakeObject:  {Args: [3]Role{Written, Read}, List: true},
	Append:      {Args: [3]Role{Read, Read}},
	Insert:      {Args: [3]Role{Read, Read, Read}},
	InsertOnce:  {Args: [3]Role{Read, Read, Read}},
	OpenObject:  {Args: [3]Role{Written, Read, Read}},
	OpenSet:     {Args: [3]Role{Written, Read, Read}},
	Merge:       {Args: [3]Role{Written, Read, Read}},
	Scan:        {Args: [3]Role{Written, Read}, Branches: true},
	Next:        {Args: [3]Role{Written, Written, Written}, Branches: true},
	With:        {Args: [3]Role{Written, Read}, List: true},
	Call:        {Args: [3]Role{Written, Plain}, List: true, Branches: true},
	Builtin:     {Args: [3]Role{Written, Plain}, List: true, Branches: true},
}

// Shape returns the parts that op uses.
func (op Op) Shape() Shape { return shapes[op] }
