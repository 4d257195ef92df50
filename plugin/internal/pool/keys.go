package pool

import (
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// Key is a vendor's key. It lives only in a worker's own memory.
type Key struct {
	Text   string
	Secret *wire.Secret
}

// ReadKeys returns the key of each environment variable that an upstream names.
func ReadKeys(pools []*policy.Pool, getenv func(name string) (string, bool)) (map[string]Key, error) {
	keys := map[string]Key{}
	for _, p := range pools {
		for _, u := range p.Upstreams {
			if u.KeyEnv == "" {
				continue
			}
			text, _ := getenv(u.KeyEnv)
			text = strings.TrimSpace(text) // a Secret made from a file ends in a newline
			switch {
			case text == "":
				return nil, &policy.ConfigError{Field: u.KeyField, Reason: "the environment variable " + u.KeyEnv +
					" is missing or empty. In Envoy it must also be listed under the VM's environment_variables.host_env_keys"}
			case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }):
				return nil, &policy.ConfigError{Field: u.KeyField, Reason: "the environment variable " + u.KeyEnv +
					" has a space, a quote or an invisible character: it must hold the key alone"}
			}
			keys[u.KeyEnv] = Key{text, wire.NewSecret(text)}
		}
	}
	return keys, nil
}

// IsCallersOwn reports a request header that belongs to the caller's account at the host that it named.
func IsCallersOwn(name string) bool {
	switch name {
	case "idempotency-key", "x-idempotency-key":
		return false
	case "openai-organization", "openai-project", "x-goog-user-project", "x-amz-date", "x-amz-content-sha256":
		return true
	}
	return wire.IsSecretHeader(name)
}
