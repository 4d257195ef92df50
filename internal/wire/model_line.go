package wire

import (
	"slices"
	"strings"
)

// A line is a family and a size, such as gpt mini or claude sonnet. An alias or an upgrade moves between a line's versions.
var (
	modelFamilies = []string{"gpt", "o", "claude", "gemini"}
	modelSizes    = []string{"nano", "mini", "pro", "haiku", "sonnet", "opus", "flash", "lite"}
)

// OfAnotherLine reports whether the name that was asked for is plainly a vendor's, and the answer's is that of another
// line. A name with a word of the operator's own, as in gpt-5-prod, could stand for any model. Both are in lower case.
func OfAnotherLine(asked, answered string) bool {
	askedLine, isPlain := lineOf(asked)
	answeredLine, _ := lineOf(answered)
	return isPlain && answeredLine != "" && answeredLine != askedLine
}

// lineOf returns "" unless a name has a known family and a version. isPlain means that it has no unknown word.
func lineOf(model string) (line string, isPlain bool) {
	words := nameWords(model)
	if len(words) == 0 || !strings.ContainsAny(model, digits) {
		return "", false
	}
	line, isPlain = strings.TrimRight(words[0], digits), true
	if !slices.Contains(modelFamilies, line) {
		return "", false
	}
	for _, word := range words[1:] {
		switch {
		case slices.Contains(modelSizes, word):
			line += " " + word
		case !isDigit(word[0]) && word != "latest" && word != "preview":
			isPlain = false
		}
	}
	return line, isPlain
}

const digits = "0123456789"

// nameWords splits a model's name, without its date and the folder or provider before it.
func nameWords(model string) []string {
	name := WithoutDate(model[strings.LastIndexByte(model, '/')+1:])
	return strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("-_.:@", r) })
}
