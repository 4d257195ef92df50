package policy

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const deployments, apiVersion = "/deployments/", "api-version="

// PathFor returns the path and query with which a call goes to the upstream. It has no tags and no credential.
//
// For the base URL https://acme.openai.azure.com/openai/v1, /v1/chat/completions becomes /openai/v1/chat/completions.
func (u *Upstream) PathFor(c *Call) string {
	untagged, _ := wire.UntagPath(wire.WithoutCredentials(c.Headers.Get(":path")))
	path, query, _ := strings.Cut(untagged, "?")
	switch wire.APIOf(c.Target.Endpoint, c.Headers) {
	case wire.APIOpenAI:
		path = u.openAIPath(path, c)
	case wire.APIBedrock:
		path = u.basePath + u.renamed(path[max(strings.Index(path, "/model/"), 0):], "/model/", '/')
	case wire.APIGoogle:
		path = u.googlePath(path, c)
	default:
		path = u.versioned(cutVersion(path))
	}
	if query = u.queryFor(query, path); query != "" {
		return path + "?" + query
	}
	return path
}

func (u *Upstream) openAIPath(path string, c *Call) string {
	_, endpoint := cutVersion(path)
	for _, endOfBase := range []string{"/openai/", "/endpoints/openapi/"} {
		if _, rest, found := strings.Cut(endpoint, endOfBase); found {
			endpoint = "/" + rest
		}
	}
	// Azure's older API has a deployment's name before the endpoint.
	var deployment string
	if rest, found := strings.CutPrefix(endpoint, deployments); found {
		deployment, endpoint, _ = strings.Cut(rest, "/")
		endpoint = "/" + endpoint
	}
	base, ownDeployment, _ := strings.Cut(u.basePath, deployments)
	if base == "" && u.isAzure() {
		base = "/openai"
	}
	if base != "/openai" && ownDeployment == "" {
		return base + endpoint
	}
	// The URL's dated version asks for the older API, whichever the caller speaks.
	isDated := strings.Contains(u.query, apiVersion+"2")
	if isDated && deployment == "" && isPerDeployment(c.Target.Endpoint) {
		deployment = cmp.Or(ownDeployment, u.Model, asSegment(c.Model))
	}
	switch {
	case deployment != "":
		return base + deployments + cmp.Or(ownDeployment, url.PathEscape(u.Model), deployment) + endpoint
	case isDated:
		return base + endpoint
	}
	return base + "/v1" + endpoint
}

func isPerDeployment(e wire.Endpoint) bool {
	switch e {
	case wire.EndpointChat, wire.EndpointCompletions, wire.EndpointEmbeddings, wire.EndpointImages, wire.EndpointSpeech, wire.EndpointTranscriptions:
		return true
	}
	return false
}

// asSegment returns "" for a caller's text that could lead to another path.
func asSegment(text string) string {
	if !document.IsWord(text, "-_.") || text[0] == '.' {
		return ""
	}
	return text
}

// googlePath also moves a call between the Gemini API and Vertex, whose bodies are alike.
func (u *Upstream) googlePath(path string, c *Call) string {
	version, endpoint := cutVersion(path)
	before := strings.TrimSuffix(path, version+endpoint)
	isGemini, hasProject := u.Host == "generativelanguage.googleapis.com", strings.Contains(u.basePath, "/projects/")
	if parts := strings.SplitN(endpoint, "/", 6); (isGemini || hasProject) && len(parts) == 6 && parts[1] == "projects" {
		endpoint = "/" + parts[5] // after /projects/P/locations/L
	}
	const publisher = "/publishers/google"
	switch {
	case isGemini:
		version, endpoint = strings.Replace(version, "beta1", "beta", 1), strings.TrimPrefix(endpoint, publisher)
	case hasProject || strings.Contains(u.Host, "aiplatform."):
		if version == "/v1beta" {
			version = "/v1beta1"
		}
		if strings.HasPrefix(endpoint, "/models/") {
			endpoint = publisher + endpoint
		}
	}
	if c.Target.Model != "" {
		endpoint = u.renamed(endpoint, "/models/", ':')
	}
	// A file's content has a path of its own, such as /upload/v1beta/files.
	if media := before[max(strings.LastIndexByte(before, '/'), 0):]; media == "/upload" || media == "/download" {
		base, own := u.cutOwnVersion()
		return base + media + cmp.Or(own, version) + endpoint
	}
	return u.versioned(version, endpoint)
}

// versioned is for an API whose SDKs add the version to the base URL. One that the URL has wins.
func (u *Upstream) versioned(version, endpoint string) string {
	base, own := u.cutOwnVersion()
	return base + cmp.Or(own, version) + endpoint
}

// cutOwnVersion splits the base path before a version that ends it, or that Vertex's project follows.
// An earlier one is a gateway's, as in /v1/ACCOUNT/GATEWAY/anthropic.
func (u *Upstream) cutOwnVersion() (base, version string) {
	beforeProject, _, _ := strings.Cut(u.basePath, "/projects/")
	last := max(strings.LastIndexByte(beforeProject, '/'), 0)
	if found, _ := cutVersion(beforeProject[last:]); found == "" {
		return u.basePath, ""
	}
	return u.basePath[:last], u.basePath[last:]
}

// cutVersion returns a path's first segment such as /v1 or /v1beta, and what follows. With none, rest is the whole path.
func cutVersion(path string) (version, rest string) {
	at := 0
	for segment := range strings.SplitSeq(path, "/") {
		at += len(segment)
		if segment == "deployments" { // what follows is a name
			break
		}
		if len(segment) > 1 && segment[0] == 'v' && '0' <= segment[1] && segment[1] <= '9' && document.IsWord(segment, "") {
			return "/" + segment, path[at:]
		}
		at++
	}
	return "", path
}

// renamed puts the upstream's model between a marker and the last end after it.
func (u *Upstream) renamed(path, marker string, end byte) string {
	start, stop := strings.Index(path, marker)+len(marker), strings.LastIndexByte(path, end)
	if u.Model == "" || start < len(marker) || stop < start {
		return path
	}
	return path[:start] + url.PathEscape(strings.TrimPrefix(u.Model, modelsFolder)) + path[stop:]
}

// queryFor adds the URL's parameters to the caller's. The caller's api-version stays only where it means the same.
func (u *Upstream) queryFor(query, path string) string {
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		fits := strings.Contains(path, deployments) || pair == apiVersion+"preview" && u.isAzure()
		return pair == "" || strings.HasPrefix(pair, apiVersion) && (!fits || strings.Contains(u.query, apiVersion))
	})
	if u.query != "" {
		pairs = append(pairs, u.query)
	}
	return strings.Join(pairs, "&")
}
