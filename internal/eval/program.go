package eval

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// Program is a Plan with its data. It remembers the values of rules and functions
// that read neither the input nor the clock, so it is not safe for concurrent use.
type Program struct {
	plan     *Plan
	data     Value
	idle     []*machine // one for each level of re-entry so far
	results  cache[Value]
	patterns cache[pattern]
	zones    cache[*time.Location]
}

// Options adjusts one evaluation. The zero value is ready to use.
type Options struct {
	// Now is asked at most once, if the policy reads the time. Nil means time.Now.
	Now func() time.Time
	// MaxSteps and MaxBytes default to DefaultMaxSteps and DefaultMaxBytes.
	MaxSteps, MaxBytes int
	// Strict makes a builtin's failure an error, as OPA's --strict-builtin-errors
	// does. Otherwise the failing expression is undefined.
	Strict bool
	// Trace is told of each rule or function that gives a value, innermost first.
	Trace func(Step)
}

// Step says which line gave a rule or function its value. A rule built up by several
// lines, such as a `contains` set, is placed at its first.
type Step struct {
	Rule  string // as in "data.llmlimit.class"
	File  string
	Line  int
	Value Value
}

// Result is the outcome of an evaluation.
type Result struct {
	Value     Value // may be undefined, and may share memory with the input
	ReadClock bool
}

// Bind returns a Program in which data.name is v, unless v is undefined.
func (p *Plan) Bind(name string, v Value) *Program {
	data := p.data.shallowCopy()
	if v.Defined() {
		data.put(String(name), v)
	}
	data.measure(0)
	return &Program{plan: p, data: data.as(KindObject)}
}

// Eval evaluates an entry such as "llmlimit/stage/judge". A Lazy in the input may
// call it again. Any error is an *Error.
func (p *Program) Eval(entry string, input Value, o Options) (result Result, err error) {
	start, ok := p.plan.entryStart(entry)
	if !ok {
		return Result{}, &Error{Code: CodeInternal, Message: "the compiled policy has no entry " + entry}
	}
	m := p.acquire()
	defer func() {
		if cause := recover(); cause != nil {
			result, err = Result{}, m.explain(cause)
		}
		m.finish()
		p.idle = append(p.idle, m)
	}()
	m.begin(input, o)
	m.run(start)
	value := m.registers[bytecode.Result]
	if value.weigh() > cmp.Or(o.MaxBytes, DefaultMaxBytes) {
		outOfMemory() // the caller will copy it
	}
	return Result{Value: value, ReadClock: m.now.Defined()}, nil
}

func (p *Plan) entryStart(name string) (int32, bool) {
	for i := range p.entries {
		if p.entries[i].name == name {
			return p.entries[i].start, true
		}
	}
	return 0, false
}

func (p *Program) acquire() *machine {
	if len(p.idle) == 0 {
		return newMachine(p)
	}
	m := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return m
}

// cacheBytes bounds each of a Program's caches.
const cacheBytes = 1 << 20

// cache is emptied when it is full. What is in steady use soon comes back, and a
// hit needs no bookkeeping.
type cache[V any] struct {
	entries map[string]V
	bytes   int
}

// put keeps key, which therefore must not share memory with the input.
func (c *cache[V]) put(key string, v V, bytes int) {
	const entryBytes = 64
	bytes += len(key) + entryBytes
	if bytes > cacheBytes {
		return
	}
	c.bytes += bytes
	if c.entries == nil || c.bytes > cacheBytes {
		c.entries, c.bytes = map[string]V{}, bytes
	}
	c.entries[key] = v
}
