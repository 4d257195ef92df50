package tune

import "slices"

// MergeData joins a module's data segments into one. Go's linker saves space by
// leaving out runs of zeros, in some 80,000 segments that wazero would apply one
// by one for every VM. A module laid out in any other way is returned as it is.
func MergeData(wasm []byte) []byte {
	r := reader{rest: wasm}
	merged, sections := slices.Clone(r.take(headerSize)), r.sections()
	data := slices.IndexFunc(sections, func(s section) bool { return s.id == dataSection || s.id == dataCountSection })
	if r.failed || data < 0 || sections[data].id != dataSection {
		return wasm
	}
	image := memoryImage(reader{rest: sections[data].content})
	if image == nil {
		return wasm
	}
	sections[data].content = appendSized([]byte{1, activeSegment, opI32Const, 0, opEnd}, image)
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

// memoryImage returns what a data section puts in memory from address 0, or nil
// unless every segment is active, at a constant address up to highestAddress.
func memoryImage(r reader) (image []byte) {
	for count := r.number(); count > 0; count-- {
		if !r.accept(activeSegment, opI32Const) {
			return nil
		}
		address := r.constant()
		if r.failed || address > highestAddress || !r.accept(opEnd) {
			return nil
		}
		data := r.take(r.number())
		image = append(image, make([]byte, max(0, address+len(data)-len(image)))...)
		copy(image[address:], data)
	}
	if r.failed || len(r.rest) > 0 {
		return nil
	}
	return image
}
