package policy

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const (
	redacted = "[redacted]"
	// Anything shorter is a placeholder, such as "none", whose removal would garble messages.
	shortestSecret = 8
)

// Judge says what a refusal means, and what to do about it.
func (c *Call) Judge(r *Response) Verdict {
	e := c.engine
	e.judged = judged{Response: *r, secrets: e.judged.secrets}
	defer e.judged.clear()
	if e.program == e.builtin {
		e.judged.rounding.on = true
		v := e.judge.decide(c)
		if exact, isClear := e.judged.rounding.undo(v.Wait); isClear {
			v.Wait = exact
			return v
		}
		e.judged.rounding.on = false
	}
	return e.judge.decide(c)
}

// judged is the response being judged, and what has been worked out from it so far.
type judged struct {
	Response

	secrets  []string
	failure  wire.Failure // without secrets, but for its Document
	waits    wire.Waits
	rounding waitRounding

	hasSecrets, hasFailure, hasWaits bool
}

func (j *judged) clear() {
	clear(j.secrets)
	*j = judged{secrets: j.secrets[:0]}
}

func (j *judged) local() Local {
	if j.Local == nil {
		return Local{}
	}
	return *j.Local
}

// plainVerdict stands in when no policy gives one. It leaves a provider's answer alone.
func (j *judged) plainVerdict() Verdict {
	if j.Local == nil {
		return Verdict{Class: ClassNone}
	}
	class := j.Local.Class
	return Verdict{Class: class, Reason: j.Local.Reason, Wait: j.Local.Wait, Retry: class != ClassQuota && class != ClassOversize}
}

func (c *Call) judged() *judged { return &c.engine.judged }

func (c *Call) waits() *wire.Waits {
	j := c.judged()
	if !j.hasWaits {
		j.waits, j.hasWaits = wire.ParseWaits(j.Headers, c.engine.env.Now()), true
	}
	return &j.waits
}

func (c *Call) failure() *wire.Failure {
	j := c.judged()
	if j.hasFailure {
		return &j.failure
	}
	j.hasFailure = true
	j.failure = wire.Failure{Limit: -1, Used: -1, Requested: -1}
	if f := &j.failure; j.Failure != nil {
		*f = *j.Failure
		f.Code, f.Type, f.Message = c.scrub(f.Code), c.scrub(f.Type), c.scrub(f.Message)
		if f.Message != j.Failure.Message {
			f.Words = wire.Words(f.Message)
		}
	}
	return &j.failure
}

func (c *Call) errorBody() observation {
	document := c.failure().Document
	if document == "" {
		return observation{}
	}
	// An escape such as \/ would hide a secret from the search.
	if strings.Contains(document, `\/`) || strings.Contains(document, `\u`) {
		v, err := eval.ParseJSON(document)
		if err != nil {
			return observation{}
		}
		document = string(eval.ToJSON(v))
	}
	return observation{form: formJSON, text: c.scrub(document)}
}

func (c *Call) responseHeader(name string) observation {
	seen := observeHeader(c.judged().Headers, name)
	seen.text = c.scrub(seen.text)
	return seen
}

// scrub removes the request's credentials from text in which a provider may have echoed them.
func (c *Call) scrub(text string) string {
	if len(text) < shortestSecret {
		return text
	}
	for _, secret := range c.secrets() {
		if strings.Contains(text, secret) {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}

// secrets lists the longest first, as one may contain another.
func (c *Call) secrets() []string {
	const most = 16
	j := c.judged()
	if j.hasSecrets {
		return j.secrets
	}
	add := func(secret string) {
		if len(secret) >= shortestSecret && len(j.secrets) < most && !slices.Contains(j.secrets, secret) {
			i := 0
			for i < len(j.secrets) && len(j.secrets[i]) > len(secret) {
				i++
			}
			j.secrets = slices.Insert(j.secrets, i, secret)
		}
	}
	add(c.credential())
	add(c.queryCredential())
	for i := range c.Headers {
		if header := &c.Headers[i]; len(header[1]) >= shortestSecret && c.isSecretHeader(header[0]) {
			add(wire.Credential(c.Headers[i:i+1], header[:1]))
		}
	}
	j.hasSecrets = true
	return j.secrets
}
