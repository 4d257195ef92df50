package setup

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/encoding"
	encunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// maxCredential is above the 60 KiB that Envoy allows all of a request's headers.
const maxCredential = 64 << 10

// KeyDigest reads one credential, bare or as a header's value or whole line,
// and returns the digest by which the filter knows it. Errors never repeat it.
func KeyDigest(from io.Reader) (string, error) {
	decoded := transform.NewReader(from, encunicode.BOMOverride(encoding.Nop.NewDecoder()))
	raw, err := io.ReadAll(io.LimitReader(decoded, maxCredential+1))
	if err != nil {
		return "", fmt.Errorf("reading the credential: %w", err)
	}
	text := strings.Trim(strings.TrimSpace(string(raw)), `"'`)
	switch {
	case len(raw) > maxCredential:
		return "", fmt.Errorf("a credential can be at most %d KiB", maxCredential>>10)
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("expected one credential on one line")
	case strings.HasPrefix(text, "sha256:"):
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
