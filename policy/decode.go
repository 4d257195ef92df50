package policy

import (
	"math"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
)

func decodeProvider(d decoder) *Provider {
	if !d.value.Defined() {
		return nil
	}
	p := &Provider{
		Name:               d.get("provider").required().label(),
		NeedsModel:         d.get("needs_model").boolean(),
		unknownPath:        d.get("unknown_path").boolean(),
		OrganizationHeader: d.get("organization_header").header(),
		Credentials:        d.get("credentials").each(decoder.header),
	}
	for _, spelling := range d.get("limit_headers").items() {
		p.LimitHeaders = append(p.LimitHeaders, decodeSpelling(spelling))
	}
	return p
}

func (d decoder) header() string { return strings.ToLower(d.text()) }

func decodeSpelling(d decoder) wire.Spelling {
	const size = 96
	d.bytes += size
	meter := d.get("meter").required()
	if name, ok := meter.value.Text(); ok {
		meter.value = eval.String(strings.ReplaceAll(name, "_", "-")) // as the input spells it
	}
	return wire.Spelling{
		Meter:        wire.Meter(meter.choice(unitNames[:wire.NumMeters]...)),
		Limit:        d.get("limit").header(),
		Remaining:    d.get("remaining").header(),
		Reset:        d.get("reset").header(),
		WindowHeader: d.get("window_header").header(),
		Window:       d.get("window_ms").milliseconds(),
		Rounding:     d.get("rounding").integer(0, maxAmount),
		Refills:      d.get("refills").boolean(),
	}
}

func decodeClient(d decoder) *Client {
	const mostTries = 1 << 20
	return &Client{
		SDK:      d.required().get("sdk").text(),
		Version:  d.get("version").text(),
		Attempt:  int(d.get("attempt").figure(mostTries)),
		Retries:  int(d.get("retries").figure(mostTries)),
		MaxWait:  d.get("max_wait_ms").milliseconds(),
		Envelope: wire.Envelope(d.get("envelope").label()),
		Timeout:  d.get("timeout_ms").milliseconds(),
		StopWord: d.get("stop_word").text(),

		HidesRetries:       d.get("hides_retries").boolean(),
		ResendsTurns:       d.get("resends_turns").boolean(),
		RetriesUnavailable: d.get("retries_unavailable").boolean(),
	}
}

// decodeTenant returns a value that is not known if the policy leaves the choice to the configuration.
func decodeTenant(d decoder) lazyText {
	d.name = "tenant"
	return lazyText{d.text(), d.value.Defined()}
}

func decodePriority(d decoder) int { return int(d.integer(math.MinInt32, math.MaxInt32)) }

func decodeAdmission(d decoder) *admission {
	a := d.engine.newAdmission(Admission{
		Priority:  decodePriority(d.required().get("priority")),
		Deny:      d.get("deny").text(),
		Upstreams: decodeUpstreams(d.get(upstreamsRule)),
		ReadsBody: d.readBody,
	})
	plain := d.engine.config.Limits
	last := -1
	for _, index := range d.get("plain").required().items() {
		i := int(index.integer(float64(last+1), float64(len(plain)-1)))
		if d.first != nil {
			return nil
		}
		a.Limits, last = append(a.Limits, plain[i]), i
	}
	a.Limits = append(a.Limits, decodeCustomLimits(d.get("limits"))...)
	for count, name := range countNames {
		a.Counts[count] = decodeAccounting(d.get("counts").required().get(name).required())
	}
	return a
}

func decodeCustomLimits(d decoder) []*Limit {
	var limits []*Limit
	names := map[string]bool{}
	for _, item := range d.items() {
		l := decodeLimit(item)
		if l == nil {
			return nil
		}
		// Usage is kept by name, so two limits with one name would share their buckets.
		name := strings.ToLower(l.Name)
		if names[name] || d.engine.plainNames[name] {
			d.fail("another limit is already named %s", document.Quote(l.Name))
		}
		limits, names[name] = append(limits, l), true
	}
	return limits
}

// decodeLimit reads a limit that custom Rego made, or returns nil.
func decodeLimit(d decoder) *Limit {
	const sizePerByte = 8
	json := string(eval.ToJSON(d.value))
	d.bytes += sizePerByte * len(json)
	l, ok := d.engine.customLimits.get(json)
	if ok {
		return l
	}
	_, err := document.Read(json, func(n node) { l = readLimit(n, d.engine.config) })
	if err == nil {
		err = l.checkMemory(d.engine.config)
	}
	if err != nil {
		d.fail("%v", err)
		return nil
	}
	d.engine.customLimits.put(json, l, sizePerByte*len(json))
	return l
}

func decodeAccounting(d decoder) Accounting {
	const heaviest = 1000
	return Accounting{
		Arrival:          Arrival(d.get("arrival").choice("sum", "larger", "input")),
		ChargesMaxTokens: d.get("charges_max_tokens").boolean(),
		InputHoldsOutput: d.get("input_holds_output").boolean(),
		Final:            d.get("final").boolean(),
		DefaultMaxTokens: d.get("default_max_tokens").integer(0, maxAmount),
		Input:            d.get("input").number(0, heaviest),
		CacheRead:        d.get("cache_read").number(0, heaviest),
		CacheWrite:       d.get("cache_write").number(0, heaviest),
		Output:           d.get("output").number(0, heaviest),
		Reasoning:        d.get("reasoning").number(0, heaviest),
		RequestBurst:     d.get("request_burst_ms").milliseconds(),
		TokenBurst:       d.get("token_burst_ms").milliseconds(),
	}
}

var classNames = []string{
	string(ClassNone), string(ClassThrottle), string(ClassAcceleration), string(ClassQuota), string(ClassOverload), string(ClassOversize),
}

func decodeVerdict(d decoder) Verdict {
	v := Verdict{
		Class:          Class(classNames[d.required().get("class").required().choice(classNames...)]),
		Reason:         d.get("reason").text(),
		Retry:          d.get("retry").boolean(),
		Wait:           d.get("wait_ms").milliseconds(),
		WaitIsOverride: d.get("wait_is_override").boolean(),
		Backoff:        d.get("backoff_ms").milliseconds(),
		Status:         int(d.get("status").integer(0, 599)),
		OneRequest:     d.get("one_request").boolean(),
		CountsTokens:   d.get("counts_tokens").boolean(),
		PerMinute:      d.get("per_minute").integer(0, math.MaxInt64),
	}
	if v.Status != 0 && v.Status < 200 {
		d.get("status").fail("expected a status from 200 to 599, or 0 to keep the response's")
	}
	return v
}
