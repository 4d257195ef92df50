package wire

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// Target is what a request's method and path say about it.
type Target struct {
	Endpoint Endpoint
	// Model is the model or deployment that the path names, or "".
	Model string
	// Stream reports that the path itself asks for a streamed answer.
	Stream bool
	// StartsJob reports paid work that goes on after the answer, such as a batch.
	StartsJob bool
	// Duplex reports a request whose body goes on while it is answered.
	Duplex bool
	// Socket reports the handshake of a WebSocket, whose messages speak Protocol.
	Socket   bool
	Protocol Protocol
	// GRPC is set for a gRPC call.
	GRPC *Method
	// NeedsShape reports a path that serves other kinds of model too, on any host.
	NeedsShape bool
	// Climbs reports a ".." in the path. Servers resolve that in different ways, so the rest may be wrong.
	Climbs bool
}

// HidesModel reports a call whose later messages choose the model, where the filter cannot check them.
func (t *Target) HidesModel() bool {
	return t.Socket && t.Protocol != ProtocolResponses && t.Protocol != ProtocolGeminiLive || t.Duplex && t.GRPC != nil
}

// Methods says which requests a PathRule is for.
type Methods uint8

// The choices of methods.
const (
	MethodsPost Methods = iota
	MethodsOther
	MethodsAny
	// MethodsUpgrade is for a WebSocket's handshake alone.
	MethodsUpgrade
)

// PathRule gives the target of the paths that end in a pattern.
type PathRule struct {
	// Pattern is whole segments, such as "/threads/*/runs". A * at the start of a segment stands for any text within it.
	Pattern string
	Methods Methods
	// ModelAfter is the text that the model follows, where the path can name one.
	ModelAfter string
	// NeedsModel means that the rule is only for a path that does name one.
	NeedsModel bool
	Target     Target
}

// maxWildcards bounds the segments at a pattern's end that are a * alone.
const maxWildcards = 4

// Paths finds the rule for a path without allocating. The zero value has no rules.
type Paths struct {
	// rules is by the number of wildcards that end a pattern, and then by the bucket of the segment before them.
	rules [maxWildcards + 1][pathBuckets][]*pathRule
}

const segmentLengths, pathBuckets = 8, 32 * segmentLengths

// bucketOf goes by a segment's last byte, in either case, and its length with its slash.
func bucketOf(last byte, length int) int { return int(last&31)*segmentLengths + length%segmentLengths }

type pathRule struct {
	PathRule
	// pieces are the segments before the final wildcards, last first: "/name", or what follows a *.
	pieces   []string
	literals int
	// probe is a byte of the last piece, which rules out most of a bucket at a glance.
	probe        byte
	probeFromEnd int
}

// Add adds a rule. Of those that fit a path, the one with the fewest final wildcards
// applies, then the one with the most other text, then the one that was added first.
func (p *Paths) Add(rule PathRule) error {
	pattern, rooted := strings.CutPrefix(strings.ToLower(rule.Pattern), "/")
	if !rooted || CleanPath(rule.Pattern) != rule.Pattern || pattern == "" {
		return errors.New(`must be whole segments with no query, as in "/api/answer"`)
	}
	segments := strings.Split(pattern, "/")
	if slices.ContainsFunc(segments, func(segment string) bool { return strings.LastIndexByte(segment, '*') > 0 }) {
		return errors.New(`can have a "*" only at the start of a segment`)
	}
	slices.Reverse(segments)
	wildcards := slices.IndexFunc(segments, func(segment string) bool { return segment != "*" })
	if wildcards < 0 || wildcards > maxWildcards {
		return errors.New(`needs a name among its last five segments`)
	}
	rule.ModelAfter = strings.ToLower(rule.ModelAfter)
	added := &pathRule{PathRule: rule, literals: len(pattern) - strings.Count(pattern, "*")}
	for _, segment := range segments[wildcards:] {
		added.pieces = append(added.pieces, strings.TrimPrefix("/"+segment, "/*"))
	}
	name := added.pieces[0]
	added.probe, added.probeFromEnd = name[len(name)/4], len(name)-len(name)/4
	lengths := 1
	if name[0] != '/' {
		lengths = segmentLengths // a * can make it any length
	}
	for extra := range lengths {
		list := &p.rules[wildcards][bucketOf(name[len(name)-1], len(name)+extra)]
		*list = append(*list, added)
		slices.SortStableFunc(*list, func(a, b *pathRule) int { return cmp.Compare(b.literals, a.literals) })
	}
	return nil
}

// Target reads a request's method and path. It reads the path as the most lenient
// server would, so that no other spelling of an endpoint escapes its limits.
func (p *Paths) Target(method, path string) Target {
	if is(method, "post") {
		return p.target(MethodsPost, path)
	}
	return p.target(MethodsOther, path)
}

// TargetOf is Target for a request that may be a handshake. Realtime's names its model in the query; other sockets take no notice of one there.
func (p *Paths) TargetOf(h Headers, path string) Target {
	method := h.Get(":method")
	if is(method, "post") || h.Get("upgrade") == "" {
		t := p.Target(method, path)
		if t.GRPC != nil && !hasGRPCMessages(h) { // a gateway can take JSON for the same method
			t.GRPC = nil
		}
		return t
	}
	t := p.target(MethodsUpgrade, path)
	if t.Endpoint == "" {
		return p.Target(method, path)
	}
	t.Socket = true
	_, query, _ := strings.Cut(path, "?")
	query = strings.ToLower(unescape(query))
	isNamedOnce := strings.Count(query, "model=")+strings.Count(query, "deployment=") == 1 // of several, a server could take any
	if isNamedOnce && strings.HasSuffix(strings.ToLower(CleanPath(path)), "/realtime") {
		t.Model = truncate(cmp.Or(queryValue(path, "model"), queryValue(path, "deployment")), maxModel)
	}
	return t
}

func (p *Paths) target(methods Methods, path string) Target {
	clean, climbs := cleanPath(path)
	t := p.find(clean, methods)
	if climbs && t.Endpoint == "" {
		t = p.find(CleanPath(resolveDots(path)), methods)
	}
	t.Climbs = climbs
	return t
}

func (p *Paths) find(path string, methods Methods) Target {
	for wildcards := 0; wildcards <= maxWildcards && path != ""; wildcards++ {
		slash := max(strings.LastIndexByte(path, '/'), 0)
		for _, rule := range p.rules[wildcards][bucketOf(path[len(path)-1], len(path)-slash)] {
			if len(path) < rule.probeFromEnd || lower(path[len(path)-rule.probeFromEnd]) != rule.probe {
				continue
			}
			if rule.Methods != methods && (rule.Methods != MethodsAny || methods == MethodsUpgrade) || !rule.ends(path) {
				continue
			}
			if t := rule.target(path); t.Model != "" || !rule.NeedsModel {
				return t
			}
		}
		path = path[:slash]
	}
	return Target{}
}

func (r *pathRule) ends(path string) bool {
	for _, piece := range r.pieces {
		start := len(path) - len(piece)
		if start < 0 || path[start:] != piece && !startsWith(path[start:], piece) {
			return false
		}
		path = path[:start]
		if piece == "" || piece[0] != '/' { // a * comes before it
			slash := strings.LastIndexByte(path, '/')
			if slash < 0 {
				return false
			}
			path = path[:slash]
		}
	}
	return true
}

// target takes a path that the rule fits.
func (r *pathRule) target(path string) Target {
	t := r.Target
	if r.ModelAfter != "" {
		// The model ends before the pattern's last name, as in /model/M/invoke and /models/M:predict.
		t.Model = modelIn(path[:len(path)-len(r.pieces[0])], r.ModelAfter)
	}
	return t
}

// modelIn returns what follows marker. Only a Bedrock model, which may be an
// ARN, can span segments. Elsewhere the last marker counts, since a gateway's prefix can hold one too.
func modelIn(path, marker string) string {
	start := index(path, marker)
	if start < 0 {
		return ""
	}
	model := path[start+len(marker):]
	if startsWith(model, "arn:") || strings.IndexByte(model, '/') < 0 {
		return truncate(model, maxModel)
	}
	for i := len(path) - len(marker); ; i-- {
		if startsWith(path[i:], marker) {
			model = path[i+len(marker):]
			break
		}
	}
	// Only Azure has more segments between a model and its endpoint. Other names can hold a slash.
	if marker == "/deployments/" {
		model, _, _ = strings.Cut(model, "/")
	}
	return truncate(model, maxModel)
}

// index is strings.Index for a word in lower case, ignoring ASCII case.
func index(s, word string) int {
	for i := 0; i+len(word) <= len(s); i++ {
		if lower(s[i]) == word[0] && startsWith(s[i:], word) {
			return i
		}
	}
	return -1
}
