package policy

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// fact is one thing that a policy can read: a field and, under headers or claims, a name.
type fact struct {
	field *field
	name  string
}

func (f fact) observe(c *Call) observation { return f.field.read(c, f.name) }

// recorder gives a stage its input, and notes what the policy reads. An
// evaluation is a function of those reads and of the clock, and of nothing else.
type recorder struct {
	call *Call
	// facts are in the order of their first reading.
	facts     []fact
	values    map[fact]eval.Value
	readClock bool
	readBody  bool
	// touched, if set, collects the facts that are read, also those that were before.
	touched map[fact]bool
}

func (r *recorder) start(c *Call) {
	*r = recorder{call: c, facts: r.facts[:0], values: r.values}
	if r.values == nil {
		r.values = map[fact]eval.Value{}
	}
}

// stop lets go of the call and its headers.
func (r *recorder) stop() {
	clear(r.facts)
	clear(r.values)
	r.call = nil
}

func (r *recorder) read(f fact) eval.Value {
	if r.touched != nil {
		r.touched[f] = true
	}
	v, seen := r.values[f]
	if !seen {
		v = f.observe(r.call).value()
		r.values[f] = v
		r.facts = append(r.facts, f)
		r.readBody = r.readBody || f.field.inBody
	}
	return v
}

// inputObject is an object of the input, as one stage sees it.
type inputObject struct {
	recorder *recorder
	field    *field
	members  map[string]inputMember
}

type inputMember struct {
	field  *field
	object eval.Value // if the field is one
}

func newInputObject(r *recorder, f *field, stage Stage) eval.Value {
	v := &inputObject{recorder: r, field: f, members: map[string]inputMember{}}
	for name, member := range f.members {
		switch {
		case member.from > stage:
		case member.isObject():
			v.members[name] = inputMember{member, newInputObject(r, member, stage)}
		default:
			v.members[name] = inputMember{field: member}
		}
	}
	return eval.LazyObject(v)
}

func (v *inputObject) Get(name string) eval.Value {
	if v.field.each != nil {
		if v.field.hides != nil && v.field.hides(name) {
			return eval.Value{}
		}
		return v.recorder.read(fact{v.field.each, name})
	}
	member, ok := v.members[name]
	if !ok || member.field.read == nil {
		return member.object
	}
	value := v.recorder.read(fact{field: member.field})
	if value.Defined() && member.object.Defined() {
		return member.object
	}
	return value
}

func (v *inputObject) Keys() []string {
	if v.field.names == nil {
		return slices.Sorted(maps.Keys(v.members))
	}
	joined, _ := v.recorder.read(fact{field: v.field.names}).Text()
	return splitNames(joined)
}

// joinNames puts each name's length before it, since a claim's name can hold any separator.
func joinNames(names []string) string {
	var joined []byte
	for _, name := range names {
		joined = append(append(strconv.AppendInt(joined, int64(len(name)), 10), ':'), name...)
	}
	return string(joined)
}

func splitNames(joined string) []string {
	var names []string
	for joined != "" {
		digits, rest, _ := strings.Cut(joined, ":")
		length, _ := strconv.Atoi(digits)
		names, joined = append(names, rest[:length]), rest[length:]
	}
	return names
}
