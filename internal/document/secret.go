package document

import (
	"strconv"
	"strings"
)

// DigestPrefix starts the digest that stands for a credential in a document.
const DigestPrefix = "sha256:"

// IsDigest reports whether a name is such a digest, which may be shown.
func IsDigest(name string) bool { return strings.HasPrefix(name, DigestPrefix) }

// SecretError is a whole complaint about text that must not be shown.
type SecretError string

func (e SecretError) Error() string { return string(e) }

// Quote shows a user's text in a message, unless it may be a credential.
func Quote(text string) string {
	const longest = 64
	if LooksLikeCredential(text) {
		return "(hidden, as it looks like a credential)"
	}
	if len(text) > longest {
		return strconv.Quote(text[:longest]) + "..."
	}
	return strconv.Quote(text)
}

// TeamKeyPrefix begins the keys that `llmlimit key --new` makes.
const TeamKeyPrefix = "llmlk_"

const bearerPrefix = "bearer "

var credentialPrefixes = []string{
	"sk-", "sk_", "gsk_", "xai-", "csk-", "pplx-", "nvapi-", "hf_", "fw_", "tgp_", "bedrock-api-key-",
	"aiza", "akia", "asia", "absk", "ya29.", "eyj", TeamKeyPrefix,
}

// openings marks the first two letters of each prefix, in any case, which rules most text out at once.
var openings = func() (marks [32][32]bool) {
	for _, prefix := range append([]string{bearerPrefix}, credentialPrefixes...) {
		marks[prefix[0]%32][prefix[1]%32] = true
	}
	return marks
}()

// HasCredentialPrefix reports whether text starts as some provider's keys do.
// It copies nothing, as it runs for every call.
func HasCredentialPrefix(text string) bool {
	const shortestKey = 16
	text = strings.TrimLeft(text, "*")
	if len(text) < 2 || !openings[text[0]%32][text[1]%32] {
		return false
	}
	if startsWith(text, bearerPrefix) {
		return true
	}
	if len(text) < shortestKey || startsWith(text, "asia") && !IsWord(text, "") { // asia-pacific-sales is a team
		return false
	}
	for _, prefix := range credentialPrefixes {
		if startsWith(text, prefix) {
			return true
		}
	}
	return false
}

// startsWith ignores case.
func startsWith(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// LooksLikeCredential also knows keys with no prefix, such as Azure's and
// Mistral's, by a long unbroken run of letters and digits.
func LooksLikeCredential(text string) bool {
	const shortestRun = 32
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\n:=,\"'", r) }) {
		if HasCredentialPrefix(word) {
			return true
		}
	}
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isLetter(r) && !isDigit(r) }) {
		if len(run) >= shortestRun && !allDigits(run) {
			return true
		}
	}
	return HasCredentialPrefix(text)
}
