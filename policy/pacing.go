package policy

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// pacedApart says what tells one of a provider's limits from another.
type pacedApart struct {
	headers, usualTiers []string
	pathPrefix          bool
}

func decodePacedApart(d decoder) pacedApart {
	return pacedApart{
		headers:    d.get("headers").each(decoder.header),
		usualTiers: d.get("usual_tiers").each(decoder.text),
		pathPrefix: d.get("path_prefix").boolean(),
	}
}

// PacedApart gives add each fact, beside the key, the host and the model, by which the provider may limit this call apart from others.
func (c *Call) PacedApart(r *wire.Request, add func(string)) {
	rules := &c.engine.reading.pacedApart
	for _, name := range rules.headers {
		if value := c.Headers.Get(name); value != "" {
			add(name)
			add(value)
		}
	}
	for _, tier := range [...]string{r.Speed, r.ServiceTier} {
		if tier != "" && !slices.Contains(rules.usualTiers, tier) {
			add(tier)
		}
	}
	if rules.pathPrefix {
		add(pathPrefix(c.Headers.Get(":path")))
	}
}

// pathPrefix takes the endpoint off a path. Both /team-a/v1/chat/completions and /team-a/v1/responses give /team-a/v1.
func pathPrefix(path string) string {
	path, _, _ = strings.Cut(path, "?")
	end := max(strings.LastIndexByte(path, '/'), strings.LastIndexByte(path, ':'), 0) // Google's verbs follow a colon
	return strings.TrimSuffix(path[:end], "/chat")
}
