package host

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// hopByHop are the headers that concern one connection, by RFC 9110, and
// expect, which the server has dealt with.
var hopByHop = []string{
	"connection", "expect", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection",
	"te", "transfer-encoding", "upgrade",
}

// tokens returns the members of a list-valued header, in lower case.
func tokens(h http.Header, name string) []string {
	return splitList(strings.ToLower(strings.Join(h[name], ",")))
}

// appendHeaders adds the end-to-end headers of from, in a fixed order.
func appendHeaders(to Headers, from http.Header) Headers {
	named := tokens(from, "Connection")
	for _, key := range slices.Sorted(maps.Keys(from)) {
		name := strings.ToLower(key)
		if !slices.Contains(hopByHop, name) && !slices.Contains(named, name) {
			for _, value := range from[key] {
				to = append(to, [2]string{name, value})
			}
		}
	}
	return to
}

// announceTrailers puts back the trailer header that net/http takes out.
func announceTrailers(to Headers, trailers http.Header) Headers {
	if len(trailers) == 0 {
		return to
	}
	return append(to, [2]string{"trailer", strings.Join(slices.Sorted(maps.Keys(trailers)), ", ")})
}

func appendUpgrade(to Headers, from http.Header) Headers {
	return append(to, [2]string{"connection", "upgrade"}, [2]string{"upgrade", from.Get("Upgrade")})
}

// asksUpgrade ignores h2c, which some clients offer on every call, and which
// would take all that followed past the filter.
func asksUpgrade(r *http.Request) bool {
	protocols := tokens(r.Header, "Upgrade")
	return len(protocols) > 0 && !slices.Contains(protocols, "h2c") &&
		slices.Contains(tokens(r.Header, "Connection"), "upgrade") && r.ContentLength == 0
}

func copyHeaders(to http.Header, prefix string, from Headers) {
	for _, pair := range withoutPseudo(from) {
		key := prefix + http.CanonicalHeaderKey(pair[0])
		to[key] = append(to[key], pair[1])
	}
}

// suppress keeps net/http from supplying headers that the sender left out.
func suppress(h http.Header, keys ...string) {
	for _, key := range keys {
		if _, given := h[key]; !given {
			h[key] = nil
		}
	}
}

// requestHeaders are r's as the filter sees them: addressed to the upstream.
func (p *Proxy) requestHeaders(r *http.Request) Headers {
	target := r.RequestURI
	if !strings.HasPrefix(target, "/") {
		target = r.URL.RequestURI()
	}
	if r.URL.Path != StatusPath {
		target = p.basePath + target
	}
	h := Headers{{":authority", p.upstream.Host}, {":path", target}, {":method", r.Method}, {":scheme", p.upstream.Scheme}}
	h = announceTrailers(appendHeaders(h, r.Header), r.Trailer)
	// As Envoy does for an outside client: only the filter may ask for retries.
	h = withoutRetryHeaders(h)
	h.remove(upstreamHeader)
	if slices.Contains(tokens(r.Header, "Te"), "trailers") {
		h = append(h, [2]string{"te", "trailers"})
	}
	if asksUpgrade(r) {
		h = appendUpgrade(h, r.Header)
	}
	return h
}
