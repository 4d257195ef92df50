package cases

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// Redact removes from text the secrets that the exchange's headers and URL hold.
// credentialHeaders names any further headers that hold one.
func (x *Exchange) Redact(text string, credentialHeaders ...string) string {
	// Anything shorter is a placeholder, whose removal would garble the text.
	const shortest = 8
	secrets := []string{wire.Credential(wire.Headers{{":path", x.Request.URL}}, nil)}
	for _, headers := range []host.Headers{x.Request.Headers, x.Call.Headers} {
		for _, h := range headers {
			if wire.IsSecretHeader(h[0]) || slices.Contains(credentialHeaders, h[0]) {
				secrets = append(secrets, h[1], wire.Credential(wire.Headers{h}, h[:1]))
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // one may contain another
	for _, secret := range secrets {
		if len(secret) >= shortest {
			// The policy sees a model in lower case.
			text = strings.NewReplacer(secret, "[redacted]", strings.ToLower(secret), "[redacted]").Replace(text)
		}
	}
	return text
}
