package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// Stage is an entry point of the policy. A stage can read the answers of those before it.
type Stage uint8

// The stages.
const (
	StageIdentify Stage = iota
	StageClient
	StageTenant
	StageAdmit
	StageJudge
	NumStages
)

var stageNames = [NumStages]string{"identify", "client", "tenant", "admit", "judge"}

func (s Stage) String() string { return stageNames[s] }

// Entry returns the stage's rule, as a path under data.
func (s Stage) Entry() string { return "llmlimit/stage/" + s.String() }

// outcome is a decision, with the error that made it a fallback.
type outcome[D any] struct {
	decision D
	err      error
	// undecided means that the built-in policy failed too.
	undecided bool
}

// stage runs one entry point, and caches its decisions.
type stage[D any] struct {
	engine *Engine
	id     Stage
	// decode must copy what it keeps of the answer.
	decode func(decoder) D
	// lastResort is never cached, except the admit stage's, so it may rest on facts that no evaluation read.
	lastResort func() D
	// reduced holds the policy less the overrides that have failed, by their names.
	reduced map[string]*eval.Program
	// sampled caches only a few of the misses, once the cache is warm. A decision that recurs soon gets in.
	sampled bool
	misses  uint

	recorder recorder
	fields   *field
	input    eval.Value
	cache    tree[outcome[D]]
}

func newStage[D any](e *Engine, id Stage, input *field, decode func(decoder) D, lastResort func() D) *stage[D] {
	s := &stage[D]{engine: e, id: id, fields: input, decode: decode, lastResort: lastResort, reduced: map[string]*eval.Program{}}
	s.input = newInputObject(&s.recorder, input, id)
	return s
}

func (s *stage[D]) decide(c *Call) D {
	found := s.cache.find(c)
	if found == nil {
		found = s.evaluate(c)
	}
	if found.err != nil {
		s.engine.env.PolicyError(found.err)
	}
	if found.undecided {
		return s.lastResort()
	}
	return found.decision
}

// evaluate caches failures too, or a policy that passes its budget would do so on every call.
func (s *stage[D]) evaluate(c *Call) *outcome[D] {
	s.recorder.start(c)
	defer s.recorder.stop()
	s.engine.evaluations++

	decision, size, err := s.run(s.engine.program)
	result, deciding := outcome[D]{decision: decision}, s.engine.program
	if err != nil {
		result, size, deciding = s.fallBack(err)
	}
	if s.id == StageAdmit {
		s.refuseInDoubt(&result, deciding, &modelDoubt)
		s.refuseInDoubt(&result, deciding, &optionsDoubt)
		if a, ok := any(result.decision).(*admission); ok && a != nil {
			a.ReadsOptions = s.hasRead(optionsDoubt.members)
		}
	}
	const warm, oneIn = 256, 13
	s.misses++
	if !s.recorder.readClock && (!s.sampled || s.cache.entries < warm || s.misses%oneIn == 0) {
		s.cache.add(c, s.recorder.facts, result, size)
	}
	return &result
}

func (s *stage[D]) eval(program *eval.Program, entry string, trace func(eval.Step)) (eval.Value, error) {
	options := s.engine.budget
	options.Trace = trace
	options.Now = func() time.Time {
		s.recorder.readClock = true
		return s.engine.env.Now()
	}
	result, err := program.Eval(entry, s.input, options)
	return result.Value, err
}

// run returns a decision and its size in bytes.
func (s *stage[D]) run(program *eval.Program) (decision D, size int, err error) {
	answer, err := s.eval(program, s.id.Entry(), nil)
	if err != nil {
		return decision, 0, err
	}
	d := newDecoder(s.engine, answer, s.recorder.readBody)
	decision = s.decode(d)
	if d.first != nil {
		return decision, 0, s.locate(program, d.first)
	}
	return decision, d.bytes, nil
}

// locate finds the rule behind a wrong answer, by running the stage again with a trace.
func (s *stage[D]) locate(program *eval.Program, wrong *answerError) error {
	var blamed eval.Step
	rank := 0
	_, _ = s.eval(program, s.id.Entry(), func(step eval.Step) {
		r := 0
		switch {
		case step.Rule == customPackage+wrong.member:
			r = 3
		case strings.HasPrefix(step.Rule, customPackage):
			r = 2
		case step.Rule == "data.llmlimit.stage."+s.id.String():
			r = 1
		}
		if r > rank {
			blamed, rank = step, r
		}
	})
	if rank == 0 {
		return wrong
	}
	return fmt.Errorf("%s:%d: %w", blamed.File, blamed.Line, wrong)
}

// Explanation shows how a stage comes to its answer for one call.
type Explanation struct {
	// Input is the stage's whole input.
	Input eval.Value
	// Answer is the value of the stage's rule, which may be undefined.
	Answer eval.Value
	// Steps names the rule behind each value, in the order of evaluation.
	Steps []eval.Step
	// Err says which parts of the policy failed. Answer and Steps are then those of the rest.
	Err error
}

func (s *stage[D]) explain(c *Call) Explanation {
	s.recorder.start(c)
	defer s.recorder.stop()
	x := Explanation{Input: s.input.Clone()}
	deciding := s.engine.program
	if _, _, err := s.run(deciding); err != nil {
		var fallback outcome[D]
		fallback, _, deciding = s.fallBack(err)
		x.Err = fallback.err
	}
	answer, _ := s.eval(deciding, s.id.Entry(), func(step eval.Step) {
		step.Value = step.Value.Clone()
		x.Steps = append(x.Steps, step)
	})
	x.Answer = answer.Clone()
	return x
}

// Explain evaluates one stage with a trace and without the cache. The call must
// have begun. Only StageJudge reads r. It is for tools, and is slow.
func (c *Call) Explain(stage Stage, r *Response) Explanation {
	e := c.engine
	switch stage {
	case StageIdentify:
		return e.identify.explain(c.unidentified())
	case StageClient:
		return e.client.explain(c)
	case StageTenant:
		undecided := *c
		undecided.tenant = lazyText{c.configuredTenant(), true}
		return e.tenant.explain(&undecided)
	case StageAdmit:
		return e.admit.explain(c)
	default:
		e.judged = judged{Response: *r}
		defer e.judged.clear()
		return e.judge.explain(c)
	}
}
