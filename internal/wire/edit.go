package wire

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Survey is what a pool needs to know of a whole request body. It holds no pointers, and none of the body's text.
type Survey struct {
	// Editable is false for a body that is compressed, or neither a JSON object nor a form.
	Editable bool
	Tags     Tags
	// NamesState means that the body names something stored, with a tag or without.
	NamesState bool
	// MakesState means that the call asks for its answer to be stored, or offers Anthropic's tool that makes a container.
	MakesState bool
	// Opening is a hash of the cache key or of the prompt's start, or 0. HasCacheKey says which.
	Opening     uint32
	HasCacheKey bool

	// The model's text is at this place. If there is no model, modelAt is where one can go.
	hasModel, isForm, isEmpty bool
	modelAt, modelLength      int64
	// The provider only stores the caller's metadata, so an id in it keeps its tag.
	metadataAt, metadataLength int64
}

// openingLength is how much of each part of a prompt tells it from others. Providers cache no less than that.
const openingLength = 2048

// SurveyBody reads a whole body with headers h.
func SurveyBody(body []byte, h Headers) Survey {
	text := unsafeString(body)
	start := blankLength(body)
	switch {
	case len(body) > 0 && isCompressed(codingOf(h), body[0]):
	case strings.HasPrefix(text[start:], "{"):
		return surveyJSON(body, start)
	case startsWith(h.Get("content-type"), "multipart/"):
		return surveyForm(text)
	}
	return Survey{}
}

func surveyJSON(body []byte, start int) Survey {
	s := Survey{Editable: true, isEmpty: true, modelAt: int64(start + 1)}
	var cacheKey, opening uint32
	text := unsafeString(body)
	noteString := func(at int) { s.NamesState = s.NamesState || namesState(text[at:]) }
	for nameAt, nameEnd := nextValue(body, start+1, noteString); nameEnd-nameAt >= 2 && body[nameAt] == '"'; {
		at, end := nextValue(body, nameEnd, noteString)
		value := unsafeString(body[at:end])
		s.isEmpty = false
		switch strings.ToLower(jsonview.Unescape(unsafeString(body[nameAt+1 : nameEnd-1]))) {
		case "model":
			s.hasModel, s.Editable = true, len(value) >= 2 && value[0] == '"'
			if s.Editable {
				s.modelAt, s.modelLength = int64(at+1), int64(len(value)-2)
			}
		case "prompt_cache_key":
			if len(value) > len(`""`) && value[0] == '"' {
				cacheKey = checksum(value)
			}
		case "previous_response_id", "previous_interaction_id", "conversation", "input_file_id", "cachedcontent", "cached_content":
			s.NamesState = s.NamesState || value != "null"
		case "container": // an object may only ask for a new one
			s.NamesState = s.NamesState || strings.HasPrefix(value, `"`)
			nextValue(body, at, func(at int) { s.NamesState = s.NamesState || startsStringMember(text[at:], `"id"`, "") })
		case "tools":
			s.MakesState = s.MakesState || find(value, `"code_execution`) >= 0
		case "store":
			s.MakesState = s.MakesState || value == "true"
		case "metadata":
			s.metadataAt, s.metadataLength = int64(at), int64(end-at)
		case "system", "instructions", "systeminstruction", "system_instruction", "prompt", "messages", "input", "contents":
			opening += checksum(openingOf(body[at:min(end, at+openingLength)])) // a sum, since the members can come in any order
		}
		nameAt, nameEnd = nextValue(body, end, noteString)
	}
	s.Opening, s.HasCacheKey = opening, cacheKey != 0
	if s.HasCacheKey {
		s.Opening = cacheKey
	}
	s.Tags = s.eachTag(text, func(int) {})
	if s.Tags.Preferred != 0 && find(text, `"item_reference"`) >= 0 {
		s.Tags.Add(s.Tags.Preferred)
	}
	return s
}

// namesState takes a body from the opening quote of a name or a string, at any depth.
func namesState(text string) bool {
	if len(text) < len(`"file_id"`) {
		return false
	}
	switch text[1] { // this runs for every string, and comparing them is slow in wasm
	case 'e':
		return startsStringMember(text, `"encrypted_content"`, "")
	case 'f':
		return startsStringMember(text, `"file_id"`, "file")
	case 'h':
		return strings.HasPrefix(text, `"https://generativelanguage.googleapis.com/v1beta/files/`)
	}
	return false
}

// nextValue returns the place of the next name or value from p[from] on. It is empty at a closing bracket.
// It checks nothing, as the skimmer has done that, and passes over strings far faster than a parser. It tells onString where each starts.
func nextValue(p []byte, from int, onString func(at int)) (start, end int) {
	for from < len(p) && (isSpace(p[from]) || p[from] == ',' || p[from] == ':') {
		from++
	}
	depth := 0
	for end = from; end < len(p); end++ {
		switch c := p[end]; {
		case c == '"':
			onString(end)
			end = min(stringEnd(p, end+1), len(p)-1)
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth > 0 || literalBytes[c]:
			continue
		default:
			return from, end
		}
		if depth == 0 {
			return from, end + 1
		}
	}
	return from, len(p)
}

// openingOf returns the part of a prompt's start that later turns repeat: up to the end of the user's first message.
func openingOf(prompt []byte) string {
	if len(prompt) == 0 || prompt[0] != '[' {
		return unsafeString(prompt)
	}
	opening, ignore := prompt, func(int) {}
	for at, end := nextValue(prompt, 1, ignore); at < end; at, end = nextValue(prompt, end, ignore) {
		opening = prompt[:end]
		if end < len(prompt) && jsonview.Parse(unsafeString(prompt[at:end])).Get("role").Str == "user" {
			break
		}
	}
	return unsafeString(opening)
}

func checksum(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// startsStringMember reports whether text starts with a name whose value has a prefix.
func startsStringMember(text, quotedName, prefix string) bool {
	rest, isNamed := strings.CutPrefix(text, quotedName)
	if !isNamed {
		return false
	}
	value := strings.TrimLeft(rest, ": \t\r\n")
	return len(value) < len(rest) && strings.HasPrefix(value, `"`) && strings.HasPrefix(value[1:], prefix)
}

// eachField gives the fields of a form that are not files, and where each value starts. It splits
// the form by its first line, which is the delimiter, so that no uploaded file can pass for a field.
func eachField(form string, found func(name, value string, at int)) {
	delimiter, _, _ := strings.Cut(form, "\r\n")
	if !strings.HasPrefix(delimiter, "--") {
		return
	}
	delimiter = "\r\n" + delimiter
	at := 0
	for part := range strings.SplitSeq(form, delimiter) {
		headers, value, _ := strings.Cut(part, "\r\n\r\n")
		if name := fieldName(headers); name != "" && len(headers) < len(part) {
			found(name, value, at+len(part)-len(value))
		}
		at += len(part) + len(delimiter)
	}
}

// fieldName is "" for a file.
func fieldName(headers string) string {
	for line := range strings.SplitSeq(headers, "\r\n") {
		if header, value, _ := strings.Cut(line, ":"); is(header, "content-disposition") {
			name, _ := parameter(value, "name")
			if _, files := parameter(value, "filename"); files == 0 {
				return name
			}
		}
	}
	return ""
}

func surveyForm(text string) Survey {
	s := Survey{isForm: true}
	eachField(text, func(name, value string, at int) {
		if name == "model" {
			s.hasModel, s.modelAt, s.modelLength = true, int64(at), int64(len(value))
		}
	})
	s.Tags = s.eachTag(text, func(int) {})
	s.Editable = s.hasModel || s.Tags.Count > 0
	return s
}

// eachTag gives the offset of each tag in the surveyed body. The model's name has none.
func (s *Survey) eachTag(body string, found func(at int)) (tags Tags) {
	search := func(text string, start int, ends func(before, after string) bool) {
		tags.merge(eachTag(text, ends, func(at int) { found(start + at) }))
	}
	if s.isForm {
		eachField(body, func(_, value string, at int) {
			if int64(at) != s.modelAt {
				search(value, at, endsField)
			}
		})
		return tags
	}
	at, skipped := 0, [2][2]int64{{s.modelAt, s.modelLength}, {s.metadataAt, s.metadataLength}}
	if s.metadataAt < s.modelAt {
		skipped[0], skipped[1] = skipped[1], skipped[0]
	}
	for _, part := range skipped {
		search(body[at:part[0]], at, endsString)
		at = int(part[0] + part[1])
	}
	search(body[at:], at, endsString)
	return tags
}

// HasModel reports whether an editable body names a model.
func (s *Survey) HasModel() bool { return s.hasModel }

// modelText is what takes the model's place. model must need no escapes.
func (s *Survey) modelText(model string) string {
	switch {
	case s.hasModel:
		return model
	case s.isForm: // a field cannot be added
		return ""
	case s.isEmpty:
		return `"model":"` + model + `"`
	}
	return `"model":"` + model + `",`
}

// Growth returns how much longer Edit makes the body.
func (s *Survey) Growth(model string) int64 {
	growth := -int64(s.Tags.Count) * int64(tagLength)
	if model != "" {
		growth += int64(len(s.modelText(model))) - s.modelLength
	}
	return growth
}

// Edit returns the surveyed body without its tags, and with another model unless that is "". It reuses memory.
// ok is false if the result is not as long as Growth says, as when the body is not the one that was surveyed.
func (s *Survey) Edit(memory, body []byte, model string) (edited []byte, ok bool) {
	if max(s.modelAt+s.modelLength, s.metadataAt+s.metadataLength) > int64(len(body)) {
		return body, false
	}
	edited = slices.Grow(memory[:0], len(body)+len(model)+len(`"model":"",`))
	kept, renames := 0, model != ""
	keepUpTo := func(end int) {
		if renames && s.modelAt <= int64(end) && int64(kept) <= s.modelAt {
			edited = append(append(edited, body[kept:s.modelAt]...), s.modelText(model)...)
			kept, renames = int(s.modelAt+s.modelLength), false
		}
		edited = append(edited, body[min(kept, end):end]...)
	}
	if s.Tags.Count > 0 {
		s.eachTag(unsafeString(body), func(at int) {
			keepUpTo(at)
			kept = at + tagLength
		})
	}
	keepUpTo(len(body))
	return edited, int64(len(edited)-len(body)) == s.Growth(model)
}
