package tune

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// MergeData joins a module's data segments into one. Go's linker saves space by
// leaving out runs of zeros, in some 15,000 segments that wazero would apply one
// by one for every VM. A module laid out in any other way is returned as it is.
func MergeData(wasm []byte) []byte {
	r := reader{rest: wasm}
	merged, sections := slices.Clone(r.take(headerSize)), r.sections()
	data := slices.IndexFunc(sections, func(s section) bool { return s.id == dataSection || s.id == dataCountSection })
	if r.failed || data < 0 || sections[data].id != dataSection {
		return wasm
	}
	image := memoryImage(dataSegments(reader{rest: sections[data].content}))
	if image == nil {
		return wasm
	}
	sections[data].content = encodeData([]dataSegment{{0, image}})
	for _, s := range sections {
		merged = s.appendTo(merged)
	}
	return merged
}

const (
	activeSegment = 0
	// highestAddress bounds the zeros that merging writes out.
	highestAddress = 16 << 20
)

type dataSegment struct {
	address int
	bytes   []byte
}

// dataSegments returns nil unless every segment is active, at a constant address up to highestAddress.
func dataSegments(r reader) (segments []dataSegment) {
	for count := r.number(); count > 0; count-- {
		if !r.accept(activeSegment, opI32Const) {
			return nil
		}
		address := r.constant()
		if r.failed || address > highestAddress || !r.accept(opEnd) {
			return nil
		}
		segments = append(segments, dataSegment{address, r.take(r.number())})
	}
	if r.failed || len(r.rest) > 0 {
		return nil
	}
	return segments
}

func encodeData(segments []dataSegment) []byte {
	content := appendNumber(nil, len(segments))
	for _, s := range segments {
		content = appendSized(append(appendConstant(append(content, activeSegment), s.address), opEnd), s.bytes)
	}
	return content
}

// memoryImage returns what segments put in memory from address 0.
func memoryImage(segments []dataSegment) (image []byte) {
	for _, s := range segments {
		image = append(image, make([]byte, max(0, s.address+len(s.bytes)-len(image)))...)
		copy(image[s.address:], s.bytes)
	}
	return image
}

// The table by which Go's runtime finds a function from a PC has, for each function, so many copies of its number, so far apart.
const lookupCopies, lookupSpacing = 16, 20

// thinLookupTable keeps only the first copy of each, which is the one that the runtime reads. The others
// are each a segment of their own, and together a tenth of the module and nine in ten of its segments.
func thinLookupTable(segments []dataSegment, functions int) []dataSegment {
	isCopy := func(table, i int) bool {
		number := binary.LittleEndian.AppendUint32(nil, uint32(1+i/lookupCopies))
		value := bytes.TrimLeft(number, "\x00")
		s := segments[table+i]
		return s.address-(len(number)-len(value)) == segments[table].address+i*lookupSpacing && bytes.Equal(s.bytes, bytes.TrimRight(value, "\x00"))
	}
	for table := range segments {
		size := 0
		for table+size < len(segments) && isCopy(table, size) {
			size++
		}
		if size < lookupCopies*(functions-2) { // the first function's number is 0, and the last has one copy
			continue
		}
		kept := slices.Clone(segments[:table])
		for i := 0; i < size; i += lookupCopies {
			kept = append(kept, segments[table+i])
		}
		return append(kept, segments[table+size:]...)
	}
	return segments
}
