package textfile

import (
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/internal/document"
)

// QuoteYAML writes printable text so that any YAML reader takes it for text, also inside braces.
func QuoteYAML(text string) string {
	plain, _ := yaml.Marshal(text) // a string always encodes
	if document.IsWord(text, "-_./") && string(plain) == text+"\n" {
		return text
	}
	return strconv.Quote(text)
}

// FormatCount writes a count as people do, such as 800k.
func FormatCount(n int64) string {
	switch {
	case n != 0 && n%1e6 == 0:
		return strconv.FormatInt(n/1e6, 10) + "M"
	case n != 0 && n%1e3 == 0:
		return strconv.FormatInt(n/1e3, 10) + "k"
	}
	return strconv.FormatInt(n, 10)
}
