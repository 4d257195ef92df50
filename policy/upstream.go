package policy

import (
	"cmp"
	"errors"
	"hash/crc32"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// Upstream is one account at one provider.
type Upstream struct {
	// Name is in lower case, and Tag is made from it.
	Name string
	Tag  wire.Tag
	// Scheme, Authority and Host are the URL's. Host has no port.
	Scheme, Authority, Host string
	// Via is the authority that calls are given: Authority, unless the proxy's routes know the upstream by another.
	Via string
	// KeyEnv names the environment variable with the vendor's key, or is "". KeyField is its place in the configuration.
	KeyEnv, KeyField string
	// Model is "" if the upstream knows models by the caller's names.
	Model  string
	Tier   int
	Weight float64
	// API is "" if nothing shows it.
	API wire.API

	basePath, query, keyHeader string
	urlAt                      mention
}

// tagOf is never 0. Callers store ids with these tags, so it can never change.
func tagOf(name string) wire.Tag { return wire.Tag(max(crc32.ChecksumIEEE([]byte(name)), 1)) }

var apis = []string{string(wire.APIOpenAI), string(wire.APIAnthropic), string(wire.APIGoogle), string(wire.APIBedrock)}

func readUpstream(n node) *Upstream {
	u := &Upstream{Tier: 1, Weight: 1}
	n.Object(fields{
		"name":       func(n node) { u.Name = n.Text(lowerName) },
		"url":        func(n node) { u.urlAt = mentionAt(n, n.Text(u.parseURL)) },
		"key_env":    func(n node) { u.KeyEnv, u.KeyField = n.Text(variableName), n.Field },
		"key_header": func(n node) { u.keyHeader = n.Text(keyHeaderName) },
		"model":      func(n node) { u.Model = n.Text(upstreamModel) },
		"tier":       func(n node) { u.Tier = int(n.Count(1, 1000)) },
		"weight":     func(n node) { u.Weight = n.Ratio(1/maxShare, maxShare) },
		"api":        func(n node) { u.API = wire.API(apis[n.Choice(apis...)]) },
		"via":        func(n node) { u.Via = n.Text(authority) },
	})
	u.Tag, u.Via, u.API = tagOf(u.Name), cmp.Or(u.Via, u.Authority), cmp.Or(u.API, u.apiByURL())
	switch {
	case u.Name == "":
		n.Fail("an upstream needs a name")
	case u.Authority == "":
		n.Fail("the upstream %s needs a url, such as https://api.openai.com/v1", document.Quote(u.Name))
	case u.keyHeader != "" && u.KeyEnv == "":
		n.Fail("key_header has no effect without key_env")
	case u.KeyEnv != "" && u.Scheme == "http" && !isPrivateHop(u.Host):
		u.urlAt.failAt(n, "would send a vendor's key in clear text: use https. Plain http is only for loopback, and for a Service in the mesh")
	}
	return u
}

func (u *Upstream) parseURL(text string) (string, error) {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Fragment != "":
		return "", document.SecretError("expected a URL such as https://api.openai.com/v1")
	case parsed.User != nil || queryHoldsCredential(parsed.RawQuery):
		return "", document.SecretError("holds a credential: put that in an environment variable, and name it in key_env")
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '{' }):
		return "", errors.New("has a space, a placeholder or a character outside ASCII")
	}
	u.Scheme, u.Host, u.basePath, u.query = parsed.Scheme, strings.ToLower(parsed.Hostname()), strings.TrimRight(parsed.EscapedPath(), "/"), parsed.RawQuery
	u.Authority, err = authority(strings.TrimSuffix(parsed.Host, map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]))
	u.basePath = cmp.Or(u.basePath, sdkPaths[u.Host])
	switch {
	case err != nil:
		return "", err
	case strings.Contains(u.basePath, deployments) && !strings.Contains(u.query, apiVersion):
		return "", errors.New("names a deployment, so it needs ?api-version=. Or end it with /openai/v1, and give the deployment as model")
	case u.Host == "api.openai.com" && u.basePath == "":
		return "", errors.New("lacks /v1, which OpenAI's SDKs have in their base URL")
	case slices.ContainsFunc([]string{"/completions", "/responses", "/messages", "/embeddings", "Content", "/converse", "/invoke"}, func(end string) bool { return strings.HasSuffix(u.basePath, end) }):
		return "", errors.New("is the URL of one endpoint: give the base URL, as the provider's SDK takes it")
	}
	return text, nil
}

// sdkPaths is what a provider's own SDK adds to a base URL that has no path.
var sdkPaths = map[string]string{"api.groq.com": "/openai/v1", "api.mistral.ai": "/v1", "api.cerebras.ai": "/v1"}

func queryHoldsCredential(query string) bool {
	return slices.ContainsFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return wire.IsSecretHeader(name) || document.LooksLikeCredential(pair) || wire.WithoutCredentials("?"+pair) == "" && pair != ""
	})
}

func authority(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", document.SecretError("needs a host name, with no user or password")
	}
	parsed, err := url.Parse("//" + text)
	if err != nil || !document.IsWord(text, "-_.:[]") || parsed.Hostname() == "" || strings.HasSuffix(text, ":") || !isPort(parsed.Port()) {
		return "", errors.New("needs a host name, with or without a port")
	}
	return strings.ToLower(text), nil
}

// isPort is also true of "".
func isPort(text string) bool {
	number, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && number > 0
}

// isPrivateHop reports a host that is this machine, or that only a cluster's own DNS can name.
func isPrivateHop(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	isOneLabel := !strings.Contains(host, ".") && host[0] > '9' // a number alone can be an address
	return isOneLabel || strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".cluster.local") || strings.HasSuffix(host, ".localhost")
}

func variableName(text string) (string, error) {
	isUsualName := text == strings.ToUpper(text) && strings.Contains(text, "_") // HF_TOKEN_OF_SEARCH starts as a key does
	if !document.IsWord(text, "_") || text[0] <= '9' || document.LooksLikeCredential(text) && !isUsualName {
		return "", document.SecretError("expected the name of an environment variable, such as OPENAI_KEY: not the key itself, and with no $")
	}
	return text, nil
}

func keyHeaderName(text string) (string, error) {
	if !document.IsWord(text, "-_") || !wire.IsSecretHeader(text) {
		return "", document.SecretError("expected the name of a header for a credential, such as x-api-key")
	}
	return strings.ToLower(text), nil
}

// upstreamModel takes only what needs no escapes in JSON.
func upstreamModel(text string) (string, error) {
	if !document.IsWord(text, "-_.:/@+") || document.HasCredentialPrefix(text) {
		return "", errors.New(`expected one model's name: ASCII letters, digits and any of "-_.:/@+"`)
	}
	return text, nil
}

func (u *Upstream) isAzure() bool {
	return slices.ContainsFunc([]string{".openai.azure.", ".cognitiveservices.azure.", ".services.ai.azure.", ".api.cognitive.microsoft."},
		func(service string) bool { return strings.Contains(u.Host, service) }) // the last label differs in national clouds
}

// apiByURL goes by what the provider's own SDK would speak to that URL.
func (u *Upstream) apiByURL() wire.API {
	switch path := u.basePath + "/"; {
	case strings.Contains(path, "/openai/"):
		return wire.APIOpenAI
	case strings.Contains(path, "/anthropic/") && !strings.Contains(path, "/publishers/"), u.Host == "api.anthropic.com":
		return wire.APIAnthropic
	case strings.HasSuffix(path, "/endpoints/openapi/"):
		return wire.APIOpenAI
	case strings.HasSuffix(u.Host, ".googleapis.com"):
		return wire.APIGoogle
	case strings.HasPrefix(u.Host, "bedrock-runtime"):
		return wire.APIBedrock
	case u.isAzure(), u.Host == "api.openai.com", strings.HasSuffix(u.Host, ".api.openai.com"):
		return wire.APIOpenAI
	case strings.HasSuffix(path, "/v1/"): // other SDKs add the version themselves
		return wire.APIOpenAI
	}
	return ""
}

// IsNamedBy reports whether the upstream is the host that the caller asked for.
func (u *Upstream) IsNamedBy(c *Call) bool {
	if u.Authority == u.Host {
		return c.Host() == u.Host
	}
	return strings.EqualFold(c.Headers.Get(":authority"), u.Authority)
}

// TakesCallersKey reports whether the upstream gets the caller's own credential, so that each key is an account of its own there.
func (u *Upstream) TakesCallersKey(c *Call) bool {
	return u.KeyEnv == "" && u.IsNamedBy(c) && c.Team() == ""
}

// NamesModelInPath reports whether the path with which a call goes to the upstream names a model.
func (u *Upstream) NamesModelInPath(c *Call) bool {
	return c.engine.reading.paths.Target(c.Headers.Get(":method"), u.PathFor(c)).Model != ""
}

// CredentialHeader returns the header in which the upstream wants a key for a call that goes Via it.
func (u *Upstream) CredentialHeader(c *Call, key string) (name, value string) {
	switch api := wire.APIOf(c.Target.Endpoint, c.Headers); {
	case u.keyHeader != "":
		name = u.keyHeader
	case c.ProviderName() == "bedrock", u.Host == "openrouter.ai":
	case api == wire.APIAnthropic:
		name = "x-api-key"
	case api == wire.APIGoogle:
		name = "x-goog-api-key"
	case c.ProviderName() == "azure", u.isAzure():
		name = "api-key"
	}
	if name == "" || name == "authorization" {
		return "authorization", "Bearer " + key
	}
	return name, key
}
