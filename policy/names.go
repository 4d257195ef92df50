package policy

import (
	"errors"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
)

func safeName(text string) (string, error) {
	if document.HasCredentialPrefix(text) {
		return "", errors.New("cannot be a name, since names appear in headers and metrics")
	}
	if !document.IsSafeName(text) {
		return "", errors.New(`appears in headers and metrics, so it must be 1 to 63 ASCII letters, digits, "-", "_" or "."`)
	}
	return text, nil
}

func lowerName(text string) (string, error) { return safeName(strings.ToLower(text)) }

// FindName finds text among names, whatever its case and separators.
func FindName(text string, names []string) (string, bool) { return document.FindName(text, names) }

// Suggest ends a message about an unknown word with the nearest of names, or with all of them.
func Suggest(word string, names []string) string { return document.Suggest(word, names) }

// ParseTenant reads a tenant's name or a key's digest as overrides does, and so refuses what looks like an API key.
func ParseTenant(text string) (string, error) {
	name, err := callerName(strings.TrimSpace(text))
	return strings.TrimPrefix(name, literalPrefix), err
}
