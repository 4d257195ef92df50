package policy

import (
	"errors"
	"strings"
	"unicode"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// This file checks one pattern of each kind, and gives it its canonical form.

const digestDigits = 16

const digestAdvice = "print a key's digest with `llmlimit key`, and use that"

// matchable refuses what pasting or a template has left in text, since a limit that names it would never apply.
func matchable(text string) (string, error) {
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", errors.New("has an invisible character")
	case strings.Trim(text, "\u2018\u2019\u201c\u201d\u201e") != text:
		return "", errors.New("has typographic quotes: use plain ones")
	case strings.Contains(text, "${") || strings.Contains(text, "{{"):
		return "", errors.New("is a template that was not filled in")
	}
	return strings.ToLower(text), nil
}

func anyPattern(text string) (string, error) {
	if strings.HasPrefix(text, "^") || strings.HasPrefix(text, ".*") || strings.HasSuffix(text, "$") {
		return "", errors.New(`looks like a regular expression, but a pattern's only special character is "*"`)
	}
	return matchable(text)
}

func modelPattern(text string) (string, error) {
	if strings.ContainsAny(text, ",|?") {
		return "", errors.New(`fits no model: write several as a list, and use "*" for any text`)
	}
	return anyPattern(text)
}

func hostPattern(text string) (string, error) {
	bracketed := strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
	if !bracketed && !document.IsWord(text, "-_.*") {
		return "", errors.New("must be a host name or a pattern for one, with no scheme, port or path")
	}
	return strings.ToLower(strings.TrimSuffix(text, ".")), nil
}

func pathPattern(text string) (string, error) {
	if !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*") || strings.ContainsAny(text, "?#") {
		return "", errors.New(`must start with "/" or "*", and have no query`)
	}
	if text[0] == '*' { // it stands for the leading slash too
		return anyPattern(strings.TrimPrefix(wire.CleanPath("/"+text), "/"))
	}
	return anyPattern(wire.CleanPath(text))
}

func keyPattern(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	return parseDigest(text)
}

// parseDigest also takes the whole SHA-256, as sha256sum prints it.
func parseDigest(text string) (string, error) {
	digits, ok := strings.CutPrefix(strings.ToLower(text), document.DigestPrefix)
	if !ok || len(digits) != digestDigits && len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
		return "", document.SecretError("expected a digest such as sha256:0123456789abcdef; " + digestAdvice)
	}
	return document.DigestPrefix + digits[:digestDigits], nil
}

// literalPrefix marks a tenant's name that would otherwise be taken for an API key.
const literalPrefix = "tenant:"

// tenantName reads a tenant's name or a key's digest. The result keeps any literalPrefix.
func tenantName(text string) (string, error) {
	switch name := strings.ToLower(text); {
	case document.IsDigest(name):
		return parseDigest(name)
	case !strings.HasPrefix(name, literalPrefix) && document.LooksLikeCredential(text):
		return "", document.SecretError(`a name here looks like an API key. If it is a tenant, put "tenant:" before it; otherwise ` + digestAdvice)
	case strings.Contains(name, ", ") && !strings.Contains(name, "="): // a certificate's subject has both
		return "", errors.New("is taken as one name: write several as a list")
	default:
		return matchable(name)
	}
}
