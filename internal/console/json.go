package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
)

// WriteJSON escapes whatever a terminal would act on or hide, of which encoding/json knows only some.
// With no indent it writes one line.
func WriteJSON(out io.Writer, value any, indent string) error {
	var plain, escaped bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	if err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) { // any line feed in a string has been escaped
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err = escaped.WriteTo(out)
	return err
}
