package wire

import (
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// CleanPath drops the query, and undoes escapes, path parameters, dot segments and spare slashes.
func CleanPath(p string) string {
	p, _ = cleanPath(p)
	return p
}

// cleanPath also reports whether the path has a ".." segment, in any spelling.
func cleanPath(p string) (clean string, climbs bool) {
	plain := true
	for i := 0; i < len(p); i++ {
		switch p[i] {
		case '?', '#':
			p = p[:i]
		case '%', '\\', ';':
			plain = false
		case '/', '.':
			plain = plain && (i == 0 || p[i-1] != '/')
		}
	}
	switch {
	case plain && p == "/":
		return p, false
	case plain:
		return strings.TrimSuffix(p, "/"), false
	}
	segments := strings.Split(strings.ReplaceAll(unescape(p), `\`, "/"), "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return path.Clean("/" + strings.Join(segments, "/")), slices.Contains(segments, "..")
}

var unescapeDots = strings.NewReplacer("%2e", ".", "%2E", ".")

// resolveDots resolves dot segments as RFC 3986 does, before any other escape is undone.
func resolveDots(p string) string {
	p, _, _ = strings.Cut(p, "?")
	return new(url.URL).ResolveReference(&url.URL{Path: unescapeDots.Replace(p)}).Path
}

// unescape undoes %-escapes. Unlike net/url it keeps going past a malformed one.
func unescape(s string) string {
	if strings.IndexByte(s, '%') < 0 {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c = byte(n)
				i += 2
			}
		}
		out = append(out, c)
	}
	return string(out)
}
