package policy

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the built-in plan
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const customPackage = "data.llmlimit.custom."

//go:embed builtin.plan
var builtinPlan []byte

// IsBuiltinPlan reports whether plan is the one that the module carries.
func IsBuiltinPlan(plan []byte) bool { return bytes.Equal(plan, builtinPlan) }

// Environment is what an Engine needs from its host.
type Environment interface {
	// Property returns one of Envoy's attributes of the current stream, or "".
	Property(path ...string) string
	Now() time.Time
	// PolicyError is called each time a decision is a fallback, cached or not.
	PolicyError(err error)
}

// Engine runs a policy for one worker. It is not safe for concurrent use.
type Engine struct {
	config *Config
	env    Environment
	// program and builtin are one where there is no custom policy.
	program, builtin *eval.Program
	budget           eval.Options
	overrides        map[string]bool

	reading readingRules

	identify *stage[*Provider]
	client   *stage[*Client]
	tenant   *stage[lazyText]
	admit    *stage[*admission]
	judge    *stage[Verdict]
	judged   judged

	upstreamProviders map[routing]*Provider

	plainNames   map[string]bool
	keyLikeNames map[string]bool
	named        namedCallers
	customLimits memo[string, *Limit]
	digests      memo[string, string]
	tokens       memo[string, claimSet]
	secretNames  memo[string, bool]

	namesLongModels, planNamesLongModels bool
	bothSpellings                        memo[spellings, *admission]

	evaluations, admissions uint64
}

// NewEngine loads the configuration's policy, and checks the configuration
// against it. env may be nil if the engine is made only for that check.
func NewEngine(c *Config, env Environment) (*Engine, error) {
	e := &Engine{config: c, env: env, budget: budgetFor(c), plainNames: map[string]bool{}, named: newNamedCallers(c.Limits)}
	e.upstreamProviders, e.keyLikeNames = map[routing]*Provider{}, keyLikeNames(c)
	for _, l := range c.Limits {
		e.plainNames[strings.ToLower(l.Name)] = true
	}
	if err := e.loadPrograms(); err != nil {
		return nil, err
	}
	if err := e.loadReadingRules(); err != nil {
		return nil, err
	}
	if err := e.check(); err != nil {
		return nil, err
	}
	e.noteLongModels()
	input := inputTree()
	e.identify = newStage(e, StageIdentify, input, decodeProvider, func() *Provider { return nil })
	e.client = newStage(e, StageClient, input, decodeClient, func() *Client { return &Client{SDK: unknownSDK} })
	e.tenant = newStage(e, StageTenant, input, decodeTenant, func() lazyText { return lazyText{} })
	e.admit = newStage(e, StageAdmit, input, decodeAdmission, e.strictestAdmission())
	e.judge = newStage(e, StageJudge, input, decodeVerdict, e.judged.plainVerdict)
	// Many refusals name a wait or a figure that never recurs, and filing one costs half as much as deciding it.
	e.judge.sampled = true
	return e, nil
}

func (e *Engine) loadPrograms() error {
	data := toValue(e.config.regoData())
	builtin, err := eval.Load(builtinPlan)
	if err != nil {
		return fmt.Errorf("the built-in policy: %w", err)
	}
	e.builtin = builtin.Bind("config", data)
	e.program = e.builtin
	if e.config.Plan != nil {
		custom, err := eval.Load(e.config.Plan)
		if err != nil {
			return &ConfigError{Field: "policy", Reason: err.Error()}
		}
		e.program = custom.Bind("config", data)
		e.overrides = customRules(e.config.Plan)
	}
	return nil
}

// customRules lists the rules of package llmlimit.custom in a plan that has loaded.
func customRules(plan []byte) map[string]bool {
	rules := map[string]bool{}
	if file, err := bytecode.Decode(plan); err == nil {
		for _, f := range file.Funcs {
			if name, ok := strings.CutPrefix(f.Name, customPackage); ok {
				rules[strings.Clone(name)] = true
			}
		}
	}
	return rules
}

// Overrides reports whether package llmlimit.custom has a rule of the given name, such as "status".
func (e *Engine) Overrides(name string) bool { return e.overrides[name] }

// budgetFor lets an evaluation's cost grow with the configuration that it must go through.
func budgetFor(c *Config) eval.Options {
	const stepsEach, bytesEach = 2000, 4 << 10
	items := len(c.Hosts)
	for _, l := range c.Limits {
		items += 1 + l.regoPatterns
	}
	return eval.Options{MaxSteps: eval.DefaultMaxSteps + items*stepsEach, MaxBytes: eval.DefaultMaxBytes + items*bytesEach}
}

// toValue converts a canonical document, in which nil is an absent member.
func toValue(v any) eval.Value {
	switch v := v.(type) {
	case map[string]any:
		members := make(map[string]eval.Value, len(v))
		for key, member := range v {
			members[key] = toValue(member)
		}
		return eval.Object(members)
	case []any:
		items := make([]eval.Value, len(v))
		for i, item := range v {
			items[i] = toValue(item)
		}
		return eval.Array(items...)
	case string:
		return eval.String(v)
	case bool:
		return eval.Bool(v)
	case int64:
		return eval.Int(v)
	case float64:
		return eval.Float(v)
	case document.Duration:
		return eval.Int(time.Duration(v).Milliseconds())
	}
	return eval.Value{}
}

// PolicyHash identifies the policy and the configuration, in 12 hex digits. It
// leaves out the role, so that the two instances of one install agree.
func (e *Engine) PolicyHash() string {
	settings := maps.Clone(e.config.data)
	delete(settings, "role")
	plan := e.config.Plan
	if plan == nil {
		plan = builtinPlan
	}
	text := append(eval.ToJSON(toValue(settings)), plan...)
	for _, l := range e.config.Limits {
		text = binary.BigEndian.AppendUint64(text, l.overridesSum)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// Evaluations counts the decisions that the cache did not have.
func (e *Engine) Evaluations() uint64 { return e.evaluations }

// Begin fills c for a request with the headers h, which must outlive it. It
// returns nil if the request is not an LLM call.
func (e *Engine) Begin(c *Call, h wire.Headers) *Provider {
	*c = Call{}
	c.engine, c.Headers = e, h
	c.Target = e.reading.paths.TargetOf(h, c.untaggedPath())
	c.provider = e.identify.decide(c)
	if c.provider != nil && c.provider.unknownPath {
		c.provider, c.UnknownPathOwner = nil, c.provider
	}
	if c.provider == nil && c.OnlyForPools() {
		c.provider, c.UnknownPathOwner = &unknownProvider, nil
	}
	// If identify read these, it did so before the provider had said where its keys are.
	c.key, c.token = lazyText{}, lazyClaims{}
	return c.provider
}
