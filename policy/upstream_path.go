package policy

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

const deployments = "/deployments/"

// PathFor returns the path and query with which a call goes to the upstream. It has no tags and no credential.
//
// For the base URL https://acme.openai.azure.com/openai/v1, /v1/chat/completions becomes /openai/v1/chat/completions.
func (u *Upstream) PathFor(c *Call) string {
	untagged, _ := wire.UntagPath(wire.WithoutCredentials(c.Headers.Get(":path")))
	path, query, _ := strings.Cut(untagged, "?")
	switch wire.APIOf(c.Target.Endpoint, c.Headers) {
	case wire.APIOpenAI:
		path = u.openAIPath(path)
	case wire.APIBedrock:
		path = u.basePath + u.renamed(path[max(strings.Index(path, "/model/"), 0):], "/model/", '/')
	default: // the version is part of the endpoint, unless the base URL has one
		version, endpoint := cutVersion(path)
		if baseVersion, _ := cutVersion(u.basePath); baseVersion != "" {
			version = ""
		}
		if strings.Contains(u.basePath, "/projects/") { // Vertex's base URL then names the project and the region
			endpoint = endpoint[max(strings.Index(endpoint, "/publishers/"), 0):]
		}
		path = u.basePath + version + u.renamed(endpoint, "/models/", ':')
	}
	if query = u.queryFor(query, path); query != "" {
		return path + "?" + query
	}
	return path
}

func (u *Upstream) openAIPath(path string) string {
	_, endpoint := cutVersion(path)
	if _, rest, found := strings.Cut(endpoint, "/openai/"); found {
		endpoint = "/" + rest
	}
	// Azure's older API has a deployment's name before the endpoint.
	var deployment string
	if rest, found := strings.CutPrefix(endpoint, deployments); found {
		deployment, endpoint, _ = strings.Cut(rest, "/")
		endpoint = "/" + endpoint
	}
	base := u.basePath
	if base == "" && u.isAzure() {
		base = "/openai"
	}
	switch {
	case base == "/openai" && deployment != "":
		return base + deployments + cmp.Or(url.PathEscape(u.Model), deployment) + endpoint
	case base == "/openai":
		return base + "/v1" + endpoint
	}
	return base + endpoint
}

// cutVersion returns a path's first segment such as /v1 or /v1beta, and what follows. With none, rest is the whole path.
func cutVersion(path string) (version, rest string) {
	at := 0
	for segment := range strings.SplitSeq(path, "/") {
		at += len(segment)
		if len(segment) > 1 && segment[0] == 'v' && '0' <= segment[1] && segment[1] <= '9' && !strings.Contains(path[:at], deployments) {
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

// queryFor keeps the caller's parameters, but for the version of Azure's older API, and adds the URL's own.
func (u *Upstream) queryFor(query, path string) string {
	keepsVersion := strings.Contains(path, deployments) && !strings.Contains(u.query, "api-version=")
	return strings.Join(slices.DeleteFunc(append(strings.Split(query, "&"), u.query), func(pair string) bool {
		return pair == "" || pair != u.query && !keepsVersion && strings.HasPrefix(pair, "api-version=")
	}), "&")
}
