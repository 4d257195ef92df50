package wire

import (
	"bytes"
	"strings"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Tagger appends a Tag to the ids in an answer as that passes, whether it is one JSON document or a
// stream of events. It keeps no more than a string's first bytes, and so delays nothing.
type Tagger struct {
	Tag Tag
	// OnlyFiles is for an answer that is not stored itself, but can name a container and the files in it.
	OnlyFiles bool

	// text is the start of the string in progress.
	text              []byte
	inString, escaped bool
	// hasSpace is of the whole string, which is then no id.
	hasSpace bool
	// name is that of the member in progress, and isValue says that its colon has passed.
	name    memberName
	isValue bool
	// Bit d of ownIDs is set if the container at depth d is stored state, whose id has no set form. Of arrays it says the same of their items.
	depth          int
	ownIDs, arrays uint64
	// usersDepth is that of the container in which the caller's own data began, or 0.
	usersDepth int
}

type memberName uint8

const (
	otherName memberName = iota
	idName
	// referenceName is that of another object's id, such as file_id.
	referenceName
	// alwaysName is for a value that only its maker can use, in whatever form.
	alwaysName
	stateName
	resourceName
	resultsName
	usersName
)

func memberNameOf(name string) memberName {
	switch name {
	case "id":
		return idName
	case "encrypted_content", "previous_response_id", "previous_interaction_id", "interaction_id", "first_id", "last_id":
		return alwaysName
	case "response", "interaction", "conversation", "data":
		return stateName
	case "name":
		return resourceName
	case "results_url":
		return resultsName
	case "metadata", "tools", "arguments", "parameters", "schema", "variables", "attributes", "args", "input", "result", "response_format":
		return usersName
	}
	if strings.HasSuffix(name, "_id") && name != "custom_id" {
		return referenceName
	}
	return otherName
}

var (
	statePrefixes = strings.Fields("resp_ conv_ file- file_ cfile_ batch_ batch- msgbatch_ rs_ cntr_ vs_ video_ upload_ ftjob- asst_ thread_ assistant-")
	itemPrefixes  = strings.Fields("msg_ fc_ ws_ ci_ ig_ fs_ mcp_ mcpl_ mcpr_ cu_ ctc_")
	// Google's names are ids. Those of other APIs are the caller's own text.
	googleCollections = strings.Fields("cachedContents/ batches/ files/ fileSearchStores/ models/ tunedModels/ operations/ projects/")
)

// maxTaggerText has room for the URL of a batch's results.
const maxTaggerText = 256

// Append appends the next piece of the answer to out, with its tags.
func (t *Tagger) Append(out, p []byte) []byte {
	for len(p) > 0 {
		if t.inString {
			out, p = t.appendString(out, p)
			continue
		}
		c := p[0]
		out, p = append(out, c), p[1:]
		switch c {
		case '"':
			t.inString, t.hasSpace, t.text = t.depth > 0, false, t.text[:0]
		case ':':
			t.isValue = t.depth > 0
		case ',':
			t.isValue = false
		case '{', '[':
			t.open(c == '[')
		case '}', ']':
			if t.depth == t.usersDepth {
				t.usersDepth = 0
			}
			t.depth, t.isValue = max(t.depth-1, 0), false
		}
	}
	return out
}

func (t *Tagger) open(isArray bool) {
	inOwn, inArray := t.ownIDs>>t.depth&1 == 1, t.arrays>>t.depth&1 == 1
	isOwn := t.depth == 0 || inOwn && (inArray || t.isValue && t.name == stateName)
	t.depth++
	if t.isValue && t.name == usersName && t.usersDepth == 0 {
		t.usersDepth = t.depth
	}
	bit := uint64(1) << t.depth
	t.ownIDs, t.arrays, t.isValue = t.ownIDs&^bit, t.arrays&^bit, false
	if isOwn {
		t.ownIDs |= bit
	}
	if isArray {
		t.arrays |= bit
	}
}

// appendString passes on as much of the string in progress as p holds.
func (t *Tagger) appendString(out, p []byte) (extended, rest []byte) {
	from := 0
	if t.escaped {
		from = 1
	}
	end := stringEnd(p, from)
	t.escaped = end == len(p) && escapes(p, from, end)
	t.hasSpace = t.hasSpace || bytes.IndexByte(p[:end], ' ') >= 0
	kept := min(end, maxTaggerText-len(t.text))
	// A results_url is kept back whole, unless it proves too long to be one.
	keptBack := t.isValue && t.name == resultsName && t.usersDepth == 0
	if keptBack && kept < end {
		out, t.name, keptBack = append(out, t.text...), otherName, false
	}
	t.text = append(t.text, p[:kept]...)
	if !keptBack {
		out = append(out, p[:end]...)
	}
	if end == len(p) {
		return out, nil
	}
	t.inString = false
	switch kind := t.kindOfValue(); {
	case !t.isValue:
		t.name = memberNameOf(jsonview.Unescape(unsafeString(t.text)))
	case keptBack:
		out = t.appendResultsPath(out)
	case kind != 0:
		out = t.Tag.appendTo(out, kind)
	}
	return append(out, '"'), p[end+1:]
}

// kindOfValue returns the kind of tag for the string that has just ended, or 0.
func (t *Tagger) kindOfValue() byte {
	text, isOwn := unsafeString(t.text), t.ownIDs>>t.depth&1 == 1
	switch {
	case !t.isValue || t.usersDepth != 0 || text == "" || t.hasSpace:
	case t.OnlyFiles:
		if t.name == idName && strings.HasPrefix(text, "container_") || t.name == referenceName && strings.HasPrefix(text, "file_") {
			return tagNeeded
		}
	case t.name == resourceName && t.depth == 1 && hasAnyPrefix(text, googleCollections):
		return tagNeeded
	case (t.name == idName || t.name == referenceName || t.name == alwaysName) && hasAnyPrefix(text, itemPrefixes):
		return tagPreferred
	case t.name == alwaysName, t.name == idName && isOwn, (t.name == idName || t.name == referenceName) && hasAnyPrefix(text, statePrefixes):
		return tagNeeded
	}
	return 0
}

func hasAnyPrefix(text string, prefixes []string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

// appendResultsPath makes the URL of a batch's results relative. Anthropic's SDKs
// fetch it as it is, and would take the caller's key past the proxy.
func (t *Tagger) appendResultsPath(out []byte) []byte {
	batch, isResults := bytes.CutSuffix(t.text, []byte("/results"))
	start := bytes.Index(batch, []byte("/v1/"))
	if !isResults || start < 0 {
		return append(out, t.text...)
	}
	return append(t.Tag.appendTo(append(out, batch[start:]...), tagNeeded), "/results"...)
}
