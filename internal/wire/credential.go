package wire

import (
	"encoding/base64"
	"slices"
	"strings"
)

var credentialHeaders = []string{"authorization", "x-api-key", "api-key", "x-goog-api-key", "ocp-apim-subscription-key"}

var credentialParameters = [...]string{"key", "api-key", "access_token"}

// Credential returns the caller's secret in one spelling, or "" if there is none.
// It looks in the preferred headers, then in every known one, then in a socket's subprotocols and the query.
// For SigV4, whose signature differs on every request, it is the access key id.
//
// The result may share memory with h.
func Credential(h Headers, prefer []string) string {
	if secret := firstSecret(h, prefer); secret != "" {
		return secret
	}
	if secret := firstSecret(h, credentialHeaders); secret != "" {
		return secret
	}
	// A browser can set no header on a WebSocket.
	if _, offer, found := strings.Cut(h.Get("sec-websocket-protocol"), "openai-insecure-api-key."); found {
		return canonicalSecret(offer)
	}
	path := h.Get(":path")
	for _, name := range credentialParameters {
		if secret := queryValue(path, name); secret != "" {
			return secret
		}
	}
	return accessKeyID(queryValue(path, "x-amz-credential"))
}

func firstSecret(h Headers, names []string) string {
	for _, name := range names {
		for i := range h {
			if h[i][0] != name {
				continue
			}
			if secret := canonicalSecret(h[i][1]); secret != "" {
				return secret
			}
		}
	}
	return ""
}

func canonicalSecret(value string) string {
	value = strings.TrimSpace(value)
	if startsWith(value, "aws4-") {
		if i := index(value, "credential="); i >= 0 {
			return accessKeyID(value[i+len("credential="):])
		}
	}
	// Envoy joins a repeated header with commas. No key holds one, and what
	// follows must not turn one key into many.
	value = strings.TrimLeft(value, ", \t")
	if i := strings.IndexByte(value, ','); i >= 0 {
		value = value[:i]
	}
	const scheme = "bearer"
	for startsWith(value, scheme) && (len(value) == len(scheme) || value[len(scheme)] <= ' ') {
		value = strings.TrimSpace(value[len(scheme):])
	}
	return strings.TrimSpace(value)
}

// accessKeyID takes the id from a SigV4 scope: ID/date/region/service/aws4_request.
func accessKeyID(scope string) string {
	id, _, _ := strings.Cut(scope, "/")
	return strings.TrimSpace(id)
}

// queryValue returns the first value of a query parameter that is not empty.
func queryValue(path, name string) string {
	_, query, _ := strings.Cut(path, "?")
	query, _, _ = strings.Cut(query, "#")
	for query != "" {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		if key, value, _ := strings.Cut(pair, "="); is(unescape(key), name) {
			value = strings.TrimSpace(unescape(value))
			if value != "" {
				return value
			}
		}
	}
	return ""
}

// QueryValue is queryValue for a parameter that may be given with no value.
func QueryValue(path, name string) (value string, given bool) {
	return queryValue(path, name), strings.Contains(path, "?"+name+"=") || strings.Contains(path, "&"+name+"=")
}

// isCredentialParameter reports whether a query's NAME=VALUE is a credential, or part of a SigV4 signature.
func isCredentialParameter(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	name = strings.ToLower(unescape(name))
	return slices.Contains(credentialParameters[:], name) || strings.HasPrefix(name, "x-amz-")
}

// WithoutCredentials returns a path whose query has no credential.
func WithoutCredentials(path string) string { return WithCredentialsOf("", path) }

// WithCredentialsOf returns a path whose query has another path's credentials in place of its own.
func WithCredentialsOf(other, path string) string {
	if !strings.Contains(path, "?") && !strings.Contains(other, "?") {
		return path
	}
	parameters := func(path string, credentials bool) []string {
		_, query, _ := strings.Cut(path, "?")
		return slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool { return pair == "" || isCredentialParameter(pair) != credentials })
	}
	bare, _, _ := strings.Cut(path, "?")
	return strings.TrimSuffix(bare+"?"+strings.Join(append(parameters(path, false), parameters(other, true)...), "&"), "?")
}

// Signed reports whether the request has a SigV4 signature, which any change would break.
func Signed(h Headers) bool {
	return startsWith(strings.TrimSpace(h.Get("authorization")), "aws4-") ||
		queryValue(h.Get(":path"), "x-amz-signature") != ""
}

// IsSecretHeader reports whether a header may hold a secret, and so is hidden from the policy.
func IsSecretHeader(name string) bool {
	name = strings.ToLower(name)
	if containsAny(name, "authorization", "cookie", "secret", "password", "credential", "apikey", "api-key", "api_key") {
		return true
	}
	switch name[strings.LastIndexAny(name, "-_")+1:] {
	case "key", "token", "auth", "jwt", "signature", "assertion", "session", "passwd":
		return true
	}
	// The last three can repeat the path, and with it a key in the query.
	switch name {
	case "authentication", "x-amzn-oidc-accesstoken", "x-amzn-oidc-data", "sec-websocket-protocol",
		"x-envoy-original-path", "x-original-uri", "x-forwarded-uri":
		return true
	}
	return false
}

// Claims returns a JWT's payload, a JSON object, or "" if token is not a JWT.
// The signature is not checked.
func Claims(token string) string {
	if strings.Count(token, ".") != 2 {
		return ""
	}
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return ""
	}
	claims := strings.TrimSpace(string(payload))
	if !strings.HasPrefix(claims, "{") || !validDocument(claims) {
		return ""
	}
	return claims
}

// keyRejections open the errors with which Google and Bedrock refuse a key, under other statuses than 401.
// They count only at a message's start, where no quotation of the request can be.
var keyRejections = []string{"api key not valid", "api key expired", "your api key was reported", "authentication failed", "invalid api key", "bearer token has expired"}

// RejectsKey reports whether an error says that the request's credential is no good. f may be nil.
func RejectsKey(status int, f *Failure) bool {
	if status != 400 && status != 403 || f == nil {
		return status == 401
	}
	return slices.ContainsFunc(keyRejections, func(opening string) bool { return startsWith(f.Message, opening) })
}
