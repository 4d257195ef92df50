package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// The members of input.request.credentials that are not headers.
const (
	credentialSigV4 = "sigv4"
	credentialQuery = "query"
)

// Digest returns the name by which configurations and policies know a credential.
// It takes the canonical form that wire.Credential gives.
func Digest(credential string) string {
	sum := sha256.Sum256([]byte(credential))
	var text [len(document.DigestPrefix) + digestDigits]byte
	hex.Encode(text[copy(text[:], document.DigestPrefix):], sum[:digestDigits/2])
	return string(text[:])
}

// Key returns the digest of the caller's credential, or "" if there is none.
func (c *Call) Key() string { return c.key.get(c, findKey) }

func findKey(c *Call) string {
	credential := c.credential()
	if credential == "" {
		return ""
	}
	return c.engine.digestOf(credential)
}

func (e *Engine) digestOf(credential string) string {
	digest, ok := e.digests.get(credential)
	if !ok {
		digest = Digest(credential)
		e.digests.put(strings.Clone(credential), digest, len(credential)+len(digest))
	}
	return digest
}

func (c *Call) credential() string { return wire.Credential(c.Headers, c.credentialHeaders()) }

// credentialHeaders are the provider's own, which for a custom provider may have any name.
func (c *Call) credentialHeaders() []string {
	if c.provider == nil {
		return nil
	}
	return c.provider.Credentials
}

func (c *Call) isSecretHeader(name string) bool {
	if slices.Contains(c.credentialHeaders(), name) {
		return true
	}
	secret, ok := c.engine.secretNames.get(name)
	if !ok {
		secret = wire.IsSecretHeader(name)
		c.engine.secretNames.put(strings.Clone(name), secret, len(name))
	}
	return secret
}

func (c *Call) queryCredential() string {
	path := c.Headers.Get(":path")
	if !strings.Contains(path, "?") {
		return ""
	}
	return wire.Credential(wire.Headers{{":path", path}}, nil)
}

func (c *Call) hasCredential(name string) bool {
	switch name {
	case credentialSigV4:
		return wire.Signed(c.Headers)
	case credentialQuery:
		return c.queryCredential() != ""
	}
	return c.Headers.Get(name) != "" && c.isSecretHeader(name)
}

// visible returns what may be shown of a request header whose name is not known to be secret.
func (c *Call) visible(name, value string) string {
	if slices.Contains(c.credentialHeaders(), name) {
		return ""
	}
	if name == "referer" {
		value, _, _ = strings.Cut(value, "?")
	}
	return value
}

func (c *Call) requestHeader(name string) observation {
	seen := observeHeader(c.Headers, name)
	if seen.text != "" {
		return observeText(c.visible(name, seen.text))
	}
	return seen
}

// claimSet is a JWT's payload by claim, or nil where there is no JWT.
type claimSet map[string]observation

type lazyClaims struct {
	set   claimSet
	known bool
}

var bearerHeader = []string{"authorization"}

// claims prefers the token in Authorization, which is the one that a gateway verifies.
func (c *Call) claims() claimSet {
	if !c.token.known {
		c.token = lazyClaims{c.engine.claimsOf(wire.Credential(c.Headers, bearerHeader)), true}
		if c.token.set == nil {
			c.token.set = c.engine.claimsOf(c.credential())
		}
	}
	return c.token.set
}

func (e *Engine) claimsOf(token string) claimSet {
	const claimSize = 64
	set, ok := e.tokens.get(token)
	if ok {
		return set
	}
	payload := wire.Claims(token)
	if payload == "" {
		return nil
	}
	if parsed, err := eval.ParseJSON(payload); err == nil {
		set = claimSet{}
		for key, value := range parsed.Members() {
			name, _ := key.Text()
			set[name] = observeValue(value)
		}
	}
	e.tokens.put(strings.Clone(token), set, len(token)+2*len(payload)+claimSize*len(set))
	return set
}

// selectClaim takes a claim's own name, or else a path such as org.id.
// What is not a string is given as JSON.
func (c *Call) selectClaim(name string) string {
	claims := c.claims()
	seen, ok := claims[name]
	// The outer claim's name may have dots too, as in kubernetes.io.namespace.
	for dot := len(name) - 1; !ok && dot > 0; dot-- {
		if outer := claims[name[:dot]]; name[dot] == '.' && outer.form == formJSON {
			v := outer.value()
			for part := range strings.SplitSeq(name[dot+1:], ".") {
				v = v.Get(part)
			}
			seen, ok = observeValue(v), v.Defined()
		}
	}
	if seen.form == formJSON && seen.text == "null" {
		return ""
	}
	return seen.text
}
