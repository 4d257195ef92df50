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
			s.hasModel, s.Editable = true, value.Type == jsonview.String
			s.modelAt, s.modelLength = int64(value.Index+1), int64(len(value.Raw)-2)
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
	s.Tags = eachTag(text, endsString, func(int) {})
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

// surveyForm finds a form's model by the first line, which is the delimiter, so that no uploaded file can pass for it.
func surveyForm(text string) (s Survey) {
	delimiter, _, _ := strings.Cut(text, "\r\n")
	if !strings.HasPrefix(delimiter, "--") {
		return s
	}
	delimiter = "\r\n" + delimiter
	at := 0
	for part := range strings.SplitSeq(text, delimiter) {
		if headers, value, ok := strings.Cut(part, "\r\n\r\n"); ok && strings.Contains(headers, ` name="model"`) {
			s = Survey{Editable: true, hasModel: true, isForm: true, modelAt: int64(at + len(part) - len(value)), modelLength: int64(len(value))}
		}
		at += len(part) + len(delimiter)
	}
	return s
}

// HasModel reports whether an editable body names a model.
func (s *Survey) HasModel() bool { return s.hasModel }

// modelText is what takes the model's place. model must need no escapes.
func (s *Survey) modelText(model string) string {
	switch {
	case s.hasModel:
		return model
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
	edited = make([]byte, 0, len(body)+len(model)+len(`"model":"",`))
	appendUntagged := func(part []byte) {
		kept := 0
		if !s.isForm {
			eachTag(unsafeString(part), endsString, func(at int) { edited, kept = append(edited, part[kept:at]...), at+tagLength })
		}
		edited = append(edited, part[kept:]...)
	}
	rest := body
	if model != "" && s.modelAt+s.modelLength <= int64(len(body)) {
		appendUntagged(body[:s.modelAt])
		edited, rest = append(edited, s.modelText(model)...), body[s.modelAt+s.modelLength:]
	}
	appendUntagged(rest)
	return edited, int64(len(edited)-len(body)) == s.Growth(model)
}
