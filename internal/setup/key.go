package setup

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// maxCredential is above the 60 KiB that Envoy allows all of a request's headers.
const maxCredential = 64 << 10

// KeyDigest reads one credential, bare or as a header's value or whole line,
// and returns the digest by which the filter knows it. Errors never repeat it.
func KeyDigest(from io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(from, maxCredential+1))
	if err != nil {
		return "", fmt.Errorf("reading the credential: %w", err)
	}
	text := strings.Trim(strings.TrimSpace(string(textfile.Decode(raw))), `"'`)
	switch {
	case len(raw) > maxCredential:
		return "", fmt.Errorf("a credential can be at most %d KiB", maxCredential>>10)
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("expected one credential on one line")
	case document.IsDigest(text):
		return "", errors.New("this is already a digest")
	}
	header := [2]string{"authorization", text}
	if name, value, ok := strings.Cut(text, ": "); ok && wire.IsSecretHeader(strings.ToLower(name)) {
		header = [2]string{strings.ToLower(name), value}
	}
	credential := wire.Credential(wire.Headers{header}, header[:1])
	if credential == "" {
		return "", errors.New("no credential on standard input; is the variable that holds it set?")
	}
	return policy.Digest(credential), nil
}
