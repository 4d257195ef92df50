package wire

import (
	"hash/crc32"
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
	// Opening is a hash of the cache key or of the prompt's start, or 0. HasCacheKey says which.
	Opening     uint32
	HasCacheKey bool

	// The model's text is at this place. If there is no model, modelAt is where one can go.
	hasModel, isForm, isEmpty bool
	modelAt, modelLength      int64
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
		return surveyJSON(text, start)
	case startsWith(h.Get("content-type"), "multipart/"):
		return surveyForm(text)
	}
	return Survey{}
}

func surveyJSON(text string, start int) Survey {
	s := Survey{Editable: true, isEmpty: true, modelAt: int64(start + 1)}
	var cacheKey, opening uint32
	root := jsonview.Value{Type: jsonview.Object, Raw: text[start:], Index: start}
	for key, value := range root.ForEach {
		s.isEmpty = false
		switch name := strings.ToLower(key.Str); name {
		case "model":
			s.hasModel, s.Editable = true, value.Type == jsonview.String && len(value.Raw) >= 2
			if s.Editable {
				s.modelAt, s.modelLength = int64(value.Index+1), int64(len(value.Raw)-2)
			}
		case "prompt_cache_key":
			cacheKey = checksum(value.Str)
		case "previous_response_id", "previous_interaction_id", "conversation", "input_file_id", "cachedcontent", "cached_content":
			s.NamesState = s.NamesState || !value.IsNull()
		case "system", "instructions", "systeminstruction", "system_instruction", "prompt", "messages", "input", "contents":
			opening += checksum(openingOf(value)) // a sum, since the members can come in any order
		}
	}
	s.Opening, s.HasCacheKey = opening, cacheKey != 0
	if s.HasCacheKey {
		s.Opening = cacheKey
	}
	s.Tags = s.eachTag(text, func(int) {})
	if s.Tags.Preferred != 0 && strings.Contains(text, `"item_reference"`) {
		s.Tags.Add(s.Tags.Preferred)
	}
	s.NamesState = s.NamesState || hasStringMember(text, `"encrypted_content"`) || hasStringMember(text, `"file_id"`)
	return s
}

// openingOf returns the part of a prompt that later turns repeat: up to the end of the user's first message.
func openingOf(prompt jsonview.Value) string {
	opening := prompt.Raw
	if prompt.IsArray() {
		for _, message := range prompt.ForEach {
			opening = prompt.Raw[:message.Index-prompt.Index+len(message.Raw)]
			if len(opening) >= openingLength || message.Get("role").Str == "user" {
				break
			}
		}
	}
	return opening[:min(len(opening), openingLength)]
}

func checksum(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// hasStringMember looks for a name at any depth. Inside a string its quotes would be escaped.
func hasStringMember(text, quotedName string) bool {
	for {
		_, rest, found := strings.Cut(text, quotedName)
		if !found {
			return false
		}
		text = strings.TrimLeft(rest, ": \t\r\n")
		if len(text) < len(rest) && strings.HasPrefix(text, `"`) {
			return true
		}
	}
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
	modelEnd := int(s.modelAt + s.modelLength)
	search(body[:s.modelAt], 0, endsString)
	search(body[modelEnd:], modelEnd, endsString)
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

// Edit returns the surveyed body without its tags, and with another model unless that is "".
// ok is false if the result is not as long as Growth says, as when the body is not the one that was surveyed.
func (s *Survey) Edit(body []byte, model string) (edited []byte, ok bool) {
	if s.modelAt+s.modelLength > int64(len(body)) {
		return body, false
	}
	edited = make([]byte, 0, len(body)+len(model)+len(`"model":"",`))
	kept, renames := 0, model != ""
	keepUpTo := func(end int) {
		if renames && s.modelAt <= int64(end) && int64(kept) <= s.modelAt {
			edited = append(append(edited, body[kept:s.modelAt]...), s.modelText(model)...)
			kept, renames = int(s.modelAt+s.modelLength), false
		}
		edited = append(edited, body[min(kept, end):end]...)
	}
	s.eachTag(unsafeString(body), func(at int) {
		keepUpTo(at)
		kept = at + tagLength
	})
	keepUpTo(len(body))
	return edited, int64(len(edited)-len(body)) == s.Growth(model)
}
