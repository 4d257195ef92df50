package telemetry

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"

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
		name.WriteString(labels[i] + "=.=" + hideFromExtractors(cleanLabel(labels[i+1])) + ";.;")
	}
	return metric{kind: kind, name: name.String()}
}

// cleanLabel keeps a caller's text from breaking a metric's name or a log line.
func cleanLabel(value string) string {
	if value == "" {
		return "none"
	}
	value = shortLabel(value)
	clean := 0
	for clean < len(value) && fitsLabel(rune(value[clean])) { // a tenant is cleaned for each call, and strings.Map is slow in wasm
		clean++
	}
	return value[:clean] + strings.Map(func(r rune) rune {
		if fitsLabel(r) {
			return r
		}
		return '_'
	}, value[clean:])
}

func fitsLabel(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' ||
		r == '-' || r == '.' || r == ':' || r == '/' || r == '@' || r == '+'
}

// shortLabel ends a long value with its checksum, since names such as SPIFFE ids differ only at their ends.
func shortLabel(value string) string {
	if len(value) <= maxLabelSize {
		return value
	}
	sum := "-" + hex.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(value))))
	return value[:maxLabelSize-len(sum)] + sum
}

// extracted is text that Istio's or Envoy Gateway's bootstrap cuts out of any metric's
// name, which would give that series a label of theirs.
var extracted = [...]string{"cache.", "component.", "tag.", "wasm_filter.", "rbac.", "circuit_breakers.", ".zone.", ".shadow_", ".istio_dry_run_"}

func hideFromExtractors(value string) string {
	for _, text := range extracted {
		if strings.Contains(value, text) {
			value = strings.ReplaceAll(value, text, strings.ReplaceAll(text, ".", "_"))
		}
	}
	return value
}
