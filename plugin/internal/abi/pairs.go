package abi

import (
	"encoding/binary"
	"slices"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// On the ABI a header map is a count, then each name's and value's length, then
// each name and value followed by a NUL. Numbers are 32-bit little-endian.

// decodePairs appends the headers in data. They share one new allocation.
func decodePairs(headers wire.Headers, data []byte) wire.Headers {
	if len(data) < 4 {
		return headers
	}
	count := uint64(binary.LittleEndian.Uint32(data))
	if 4+8*count > uint64(len(data)) {
		return headers
	}
	lengths, text := data[4:4+8*count], string(data[4+8*count:])
	for headers = slices.Grow(headers, int(count)); len(lengths) >= 8; lengths = lengths[8:] {
		name := uint64(binary.LittleEndian.Uint32(lengths))
		end := name + 1 + uint64(binary.LittleEndian.Uint32(lengths[4:]))
		if end >= uint64(len(text)) {
			break
		}
		// Storing the pair whole would call the runtime during a garbage collection.
		headers = headers[:len(headers)+1]
		header := &headers[len(headers)-1]
		header[0] = text[:name]
		header[1] = text[name+1 : end]
		text = text[end+1:]
	}
	return headers
}

func encodePairs(headers wire.Headers) []byte {
	data := binary.LittleEndian.AppendUint32(nil, uint32(len(headers)))
	for _, h := range headers {
		data = binary.LittleEndian.AppendUint32(data, uint32(len(h[0])))
		data = binary.LittleEndian.AppendUint32(data, uint32(len(h[1])))
	}
	for _, h := range headers {
		data = append(append(data, h[0]...), 0)
		data = append(append(data, h[1]...), 0)
	}
	return data
}
