package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// field is one member of the input. rego/schema/input.json publishes the same tree.
type field struct {
	// from is the first stage that sees the field. A stage must not see what it decides.
	from Stage
	// inBody marks what is known only once the request's body has been read.
	inBody bool
	// read gives a value. On an object it says whether the object is there, and may be nil for "always".
	read func(c *Call, name string) observation

	// An object has either fixed members, or a field for each name and one that lists the names.
	members     members
	each, names *field
	// hides, if set, names the members of each that are absent whatever the call.
	hides func(name string) bool
}

type members map[string]*field

func (f *field) isObject() bool { return f.members != nil || f.each != nil }

func textField(from Stage, get func(*Call) string) *field {
	return &field{from: from, read: func(c *Call, _ string) observation { return observeText(get(c)) }}
}

func valueField(get func(*Call) observation) *field {
	return &field{read: func(c *Call, _ string) observation { return get(c) }}
}

func bodyField(get func(*Call) observation) *field {
	f := valueField(get)
	f.from, f.inBody = StageAdmit, true
	return f
}

func optionalObject(present func(*Call) bool, m members) *field {
	return &field{members: m, read: func(c *Call, _ string) observation { return observeFlag(present(c)) }}
}

// namesField lists an object's members as one observation, in an order that does not vary.
func namesField(list func(*Call) []string) *field {
	return textField(StageIdentify, func(c *Call) string {
		names := list(c)
		slices.Sort(names)
		return joinNames(slices.Compact(names))
	})
}

// inputTree describes the input. It is built by a function because reading a
// field can run a stage, which reads the input.
func inputTree() *field {
	return &field{members: members{
		"provider":  textField(StageClient, (*Call).ProviderName),
		"tenant":    textField(StageTenant, (*Call).sentTenant),
		"upstream":  textField(StageAdmit, (*Call).UpstreamName),
		"key":       textField(StageIdentify, (*Call).Key),
		"principal": textField(StageIdentify, (*Call).principal),
		"route":     textField(StageIdentify, (*Call).route),
		"claims":    claimsTree(),
		"request":   requestTree(),
		"client": {from: StageTenant, members: members{
			"sdk":     textField(StageTenant, func(c *Call) string { return c.Client().SDK }),
			"version": textField(StageTenant, func(c *Call) string { return c.Client().Version }),
			"attempt": valueField(func(c *Call) observation { return observeCount(int64(c.Client().Attempt)) }),
		}},
		"response": responseTree(),
	}}
}

func claimsTree() *field {
	return &field{
		read:  func(c *Call, _ string) observation { return observeFlag(c.claims() != nil) },
		each:  &field{read: func(c *Call, name string) observation { return c.claims()[name] }},
		names: namesField(func(c *Call) []string { return slices.Collect(maps.Keys(c.claims())) }),
	}
}

func requestTree() *field {
	return &field{members: members{
		"method":   textField(StageIdentify, func(c *Call) string { return c.Headers.Get(":method") }),
		"host":     textField(StageIdentify, (*Call).Host),
		"path":     textField(StageIdentify, (*Call).path),
		"endpoint": textField(StageIdentify, func(c *Call) string { return string(c.Target.Endpoint) }),
		"headers":  headersTree(func(c *Call) wire.Headers { return c.Headers }, (*Call).requestHeader),
		"credentials": {
			each: &field{read: func(c *Call, name string) observation { return observeFlag(c.hasCredential(name)) }},
			names: namesField(func(c *Call) []string {
				return append(headerNames(c.Headers, c.hasCredential), credentialSigV4, credentialQuery)
			}),
			hides: isPseudoHeader,
		},
		"model":          bodyField(func(c *Call) observation { return observeText(c.Model) }),
		"model_doubtful": bodyField(func(c *Call) observation { return observeBool(c.Doubtful) }),
		"stream":         bodyField(func(c *Call) observation { return observeBool(c.Stream) }),
		"max_tokens":     bodyField((*Call).observeMaxTokens),
		"input_tokens":   bodyField((*Call).observeInputTokens),
		"service_tier":   bodyField((*Call).observeServiceTier),
		"body_doubtful":  bodyField(func(c *Call) observation { return observeBool(c.options.doubtful) }),
	}}
}

func isPseudoHeader(name string) bool { return strings.HasPrefix(name, ":") }

func headersTree(headers func(*Call) wire.Headers, read func(*Call, string) observation) *field {
	hidden := func(name string) bool { return isPseudoHeader(name) || wire.IsSecretHeader(name) }
	return &field{
		each:  &field{read: read},
		hides: hidden,
		names: namesField(func(c *Call) []string {
			return headerNames(headers(c), func(name string) bool { return !hidden(name) })
		}),
	}
}

func headerNames(h wire.Headers, keep func(name string) bool) []string {
	names := make([]string, 0, len(h))
	for _, header := range h {
		if keep(header[0]) {
			names = append(names, header[0])
		}
	}
	return names
}

// observeHeader tells an empty header from an absent one, and joins repeats with commas.
func observeHeader(h wire.Headers, name string) observation {
	var found observation
	var values []string
	for i := range h {
		switch {
		case h[i][0] != name:
		case found.form == formAbsent:
			found = observation{form: formText, text: h[i][1]}
		default:
			values = append(values, h[i][1])
		}
	}
	if values != nil {
		found.text += "," + strings.Join(values, ",")
	}
	return found
}

func responseTree() *field {
	limits := members{}
	for m := range wire.NumMeters {
		limits[strings.ReplaceAll(m.String(), "-", "_")] = readingTree(m)
	}
	return &field{from: StageJudge, members: members{
		"status":      valueField(func(c *Call) observation { return observeCount(int64(c.judged().Status)) }),
		"headers":     headersTree(func(c *Call) wire.Headers { return c.judged().Headers }, (*Call).responseHeader),
		"body":        valueField((*Call).errorBody),
		"replaceable": valueField(func(c *Call) observation { return observeBool(c.judged().Replaceable) }),
		"error":       errorTree(),
		"waits":       waitsTree(),
		"limits":      {members: limits},
		"local": optionalObject(func(c *Call) bool { return c.judged().Local != nil }, members{
			"class":   textField(StageJudge, func(c *Call) string { return string(c.judged().local().Class) }),
			"reason":  textField(StageJudge, func(c *Call) string { return c.judged().local().Reason }),
			"wait_ms": valueField(func(c *Call) observation { return c.judged().rounding.round(observeWait(c.judged().local().Wait)) }),
		}),
	}}
}

func errorTree() *field {
	return optionalObject(func(c *Call) bool { return c.judged().Failure != nil }, members{
		"code":      textField(StageJudge, func(c *Call) string { return c.failure().Code }),
		"type":      textField(StageJudge, func(c *Call) string { return c.failure().Type }),
		"message":   textField(StageJudge, func(c *Call) string { return c.failure().Message }),
		"words":     textField(StageJudge, func(c *Call) string { return c.failure().Words }),
		"limit":     valueField(func(c *Call) observation { return observeCount(c.failure().Limit) }),
		"used":      valueField(func(c *Call) observation { return observeCount(c.failure().Used) }),
		"requested": valueField(func(c *Call) observation { return observeCount(c.failure().Requested) }),
		"fits": valueField(func(c *Call) observation {
			f := c.failure()
			return observeFlag(f.Requested >= 0 && f.Requested <= f.Limit)
		}),
	})
}

func waitsTree() *field {
	wait := func(get func(*Call) time.Duration) *field {
		return valueField(func(c *Call) observation { return c.judged().rounding.round(observeWait(get(c))) })
	}
	return &field{members: members{
		"retry_after_ms":  wait(func(c *Call) time.Duration { return c.waits().RetryAfterMs }),
		"retry_after":     wait(func(c *Call) time.Duration { return c.waits().RetryAfter }),
		"amz_retry_after": wait(func(c *Call) time.Duration { return c.waits().AmzRetryAfter }),
		"plan_reset":      wait(func(c *Call) time.Duration { return c.waits().PlanReset }),
		"message":         wait(func(c *Call) time.Duration { return c.failure().MessageWait }),
		"details":         wait(func(c *Call) time.Duration { return c.failure().DetailWait }),
	}}
}

func readingTree(m wire.Meter) *field {
	reading := func(c *Call) *wire.Reading { return &c.judged().Limits[m] }
	return optionalObject(func(c *Call) bool { return reading(c).Known() }, members{
		"limit":     valueField(func(c *Call) observation { return observeCount(reading(c).Limit) }),
		"remaining": valueField(func(c *Call) observation { return observeCount(reading(c).Remaining) }),
		"reset_ms":  valueField(func(c *Call) observation { return c.judged().rounding.round(observeDuration(reading(c).Reset)) }),
		"window_ms": valueField(func(c *Call) observation { return observeWait(reading(c).Window) }),
	})
}
