package wire

import (
	"encoding/binary"
	"hash/adler32"
	"hash/crc32"
	"math"
	"strings"
)

// A coding is a value of content-encoding.
type coding uint8

const (
	codingIdentity coding = iota
	codingGzip
	codingDeflate // with or without zlib's wrapper: servers send both
	codingOther   // br, zstd, or several layers
)

// with returns the coding of a body in c to which the listed codings are then applied.
func (c coding) with(list string) coding {
	for list != "" {
		var name string
		name, list, _ = strings.Cut(list, ",")
		name = strings.TrimSpace(name)
		switch {
		case name == "" || is(name, "identity"):
		case c == codingIdentity && (is(name, "gzip") || is(name, "x-gzip")):
			c = codingGzip
		case c == codingIdentity && is(name, "deflate"):
			c = codingDeflate
		default:
			c = codingOther
		}
	}
	return c
}

func codingOf(h Headers) coding {
	c := codingIdentity
	for i := range h {
		if h[i][0] == "content-encoding" {
			c = c.with(h[i][1])
		}
	}
	return c
}

// NarrowAcceptEncoding drops from an accept-encoding every coding that cannot
// be read here, and reports whether that changed it. The windows of br and zstd
// would cost megabytes a stream.
func NarrowAcceptEncoding(value string) (string, bool) {
	if value == "" || value == "gzip, deflate" || value == "gzip" || value == "identity" {
		return value, false
	}
	var kept []string
	changed := false
	for item := range strings.SplitSeq(value, ",") {
		if name, _, _ := strings.Cut(item, ";"); codingIdentity.with(name) == codingOther {
			changed = true
		} else if item = strings.TrimSpace(item); item != "" {
			kept = append(kept, item)
		}
	}
	if !changed {
		return value, false
	}
	return firstOf(strings.Join(kept, ", "), "identity"), true
}

// Compress wraps a small body in gzip or deflate, and returns it as it is for
// any other encoding. It writes stored blocks, since compress/flate's writer
// would allocate most of a megabyte.
func Compress(encoding string, body []byte) []byte {
	switch codingIdentity.with(encoding) {
	case codingGzip:
		out := appendStored([]byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}, body)
		out = binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(body))
		return binary.LittleEndian.AppendUint32(out, uint32(len(body)))
	case codingDeflate:
		return binary.BigEndian.AppendUint32(appendStored([]byte{0x78, 0x01}, body), adler32.Checksum(body))
	}
	return body
}

func appendStored(out, body []byte) []byte {
	for last := byte(0); last == 0; {
		n := min(len(body), math.MaxUint16)
		if n == len(body) {
			last = 1
		}
		out = append(out, last, byte(n), byte(n>>8), ^byte(n), ^byte(n>>8))
		out, body = append(out, body[:n]...), body[n:]
	}
	return out
}
