package policy

import (
	"errors"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
)

func (c *Config) readHostAliases(n node) {
	c.HostAliases = map[string]string{}
	n.Entries(aliasLabel, func(label string, value node) { c.HostAliases[label] = value.Text(aliasedHost) })
}

func aliasLabel(text string) (string, error) {
	if !document.IsWord(text, "-_") {
		return "", errors.New("must be the first label of a host name, with no dot")
	}
	return strings.ToLower(text), nil
}

func aliasedHost(text string) (string, error) {
	if !document.IsWord(text, "-_.") {
		return "", errors.New("must be a host name, with no scheme, port, path or pattern")
	}
	return hostPattern(text)
}
