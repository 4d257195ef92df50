package telemetry

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"
	"unicode/utf8"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

const maxLabelSize = 64

// metric is one series, which is defined in the host when it is first used.
type metric struct {
	kind    abi.MetricKind
	name    string
	id      uint32
	defined bool
}

// newMetric names a series. The host has no labels, so they go in the name, in the
// form from which Istio, and envoy.yaml, extract them.
func newMetric(kind abi.MetricKind, family string, labels ...string) metric {
	var name strings.Builder
	name.WriteString("llmlimit_" + family)
	for i := 0; i < len(labels); i += 2 {
		name.WriteString(labels[i] + "=.=" + labelValue(labels[i], labels[i+1]) + ";.;")
	}
	return metric{kind: kind, name: name.String()}
}

// labelValue escapes the names that spend is billed by, since no two of those may share a series.
func labelValue(label, value string) string {
	switch {
	case value == "":
		return "none"
	case label == "tenant" || label == "model":
		return hideFromExtractors(escapeName(shortLabel(value)), "%2E")
	}
	return hideFromExtractors(cleanLabel(value), "_")
}

// escapeName percent-encodes what could break a metric's name or a log line.
func escapeName(name string) string {
	const digits = "0123456789ABCDEF"
	clean := cleanLength(name)
	if clean == len(name) {
		return name
	}
	escaped := append(make([]byte, 0, 3*len(name)), name[:clean]...)
	for _, b := range []byte(name[clean:]) {
		if fitsLabel(rune(b)) {
			escaped = append(escaped, b)
		} else {
			escaped = append(escaped, '%', digits[b>>4], digits[b&0xf])
		}
	}
	return string(escaped)
}

// cleanLabel puts "_" in place of such characters.
func cleanLabel(value string) string {
	value = shortLabel(value)
	clean := cleanLength(value)
	return value[:clean] + strings.Map(func(r rune) rune {
		if fitsLabel(r) {
			return r
		}
		return '_'
	}, value[clean:])
}

// cleanLength spares the usual value any copying, which is slow in wasm and would be done for each call.
func cleanLength(value string) (length int) {
	for length < len(value) && fitsLabel(rune(value[length])) {
		length++
	}
	return length
}

func fitsLabel(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' ||
		r == '-' || r == '_' || r == '.' || r == ':' || r == '/' || r == '@' || r == '+'
}

func shortLabel(value string) string { return shorten(value, maxLabelSize) }

// shorten ends a long value with its checksum, since names such as SPIFFE ids differ only at their ends.
func shorten(value string, size int) string {
	if len(value) <= size {
		return value
	}
	sum := "-" + hex.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(value))))
	end := size - len(sum)
	for end > 0 && !utf8.RuneStart(value[end]) { // URL decoders refuse half a character
		end--
	}
	return value[:end] + sum
}

// extracted is text that Istio's or Envoy Gateway's bootstrap cuts out of any metric's
// name, which would give that series a label of theirs.
var extracted = [...]string{"cache.", "component.", "tag.", "wasm_filter.", "rbac.", "circuit_breakers.", ".zone.", ".shadow_", ".istio_dry_run_"}

func hideFromExtractors(value, dot string) string {
	for _, text := range extracted {
		if strings.Contains(value, text) {
			value = strings.ReplaceAll(value, text, strings.ReplaceAll(text, ".", dot))
		}
	}
	return value
}
