package wire

import (
	"cmp"
	"strconv"
	"strings"
)

// A Tag says which upstream made a piece of stored state. It is appended to that state's id on the
// way to the caller, as in resp_abc-llmh1a2b3c4d, and taken off again on the way back. So any proxy
// with the same configuration can tell where an id belongs, with nothing to remember.
type Tag uint32

const (
	// tagMark is followed by tagNeeded or tagPreferred, and by eight hex digits. Callers store ids, so this can never change.
	tagMark = "-llm"
	// Only the upstream that made it knows what an id with tagNeeded names. One with tagPreferred comes with its content.
	tagNeeded, tagPreferred = 'h', 's'
	tagLength               = len(tagMark) + 1 + 8
)

func (t Tag) appendTo(id []byte, kind byte) []byte {
	digits := strconv.FormatUint(1<<32|uint64(t), 16)[1:]
	return append(append(append(id, tagMark...), kind), digits...)
}

// Tags sums up the tags in a request.
type Tags struct {
	Count int32
	// Needed and Preferred are 0 if there is no tag of that kind.
	Needed, Preferred Tag
	// Conflict means that the request needs several upstreams.
	Conflict bool
}

// Add notes that the request needs an upstream.
func (t *Tags) Add(needed Tag) {
	t.Conflict = t.Conflict || t.Needed != 0 && needed != 0 && t.Needed != needed
	if needed != 0 {
		t.Needed = needed
	}
}

// merge adds the tags of a later part of the request.
func (t *Tags) merge(later Tags) {
	t.Add(later.Needed)
	t.Count, t.Preferred, t.Conflict = t.Count+later.Count, cmp.Or(later.Preferred, t.Preferred), t.Conflict || later.Conflict
}

// eachTag gives the offset of each tag in text that ends an id, which ends says of the text before and after it.
func eachTag(text string, ends func(before, after string) bool, found func(at int)) (tags Tags) {
	for at := 0; ; at += len(tagMark) {
		next := find(text[at:], tagMark)
		at += next
		if next < 0 || len(text)-at < tagLength {
			return tags
		}
		kind := text[at+len(tagMark)]
		if kind != tagNeeded && kind != tagPreferred {
			continue
		}
		number, err := strconv.ParseUint(text[at+len(tagMark)+1:at+tagLength], 16, 32)
		if err != nil || !ends(text[:at], text[at+tagLength:]) {
			continue
		}
		tags.Count++
		if kind == tagNeeded {
			tags.Add(Tag(number))
		} else {
			tags.Preferred = Tag(number)
		}
		found(at)
	}
}

// endsString is true of a tag at the end of a JSON string that is one word. An id that a prompt quotes is left alone.
func endsString(before, after string) bool {
	if !strings.HasPrefix(after, `"`) {
		return false
	}
	for {
		quote := strings.LastIndexByte(before, '"')
		if strings.Contains(before[quote+1:], " ") {
			return false
		}
		before = before[:max(quote, 0)]
		if backslashes := len(before) - len(strings.TrimRight(before, `\`)); backslashes%2 == 0 {
			return true
		}
	}
}

// endsField is endsString for the value of a form's field.
func endsField(before, after string) bool { return after == "" && !strings.Contains(before, " ") }

func endsSegment(_, after string) bool { return after == "" || strings.ContainsAny(after[:1], "/?&:") }

// UntagPath returns a path and query without their tags.
func UntagPath(path string) (string, Tags) {
	var plain []byte
	kept := 0
	tags := eachTag(path, endsSegment, func(at int) { plain, kept = append(plain, path[kept:at]...), at+tagLength })
	if tags.Count == 0 {
		return path, tags
	}
	tags.Add(tags.Preferred) // a path has only the id
	return string(plain) + path[kept:], tags
}
