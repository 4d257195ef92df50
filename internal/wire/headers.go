package wire

// Headers is a header map in wire order. Names are in lower case, and
// pseudo-headers such as ":path" are included.
type Headers [][2]string

// Get returns the first value of the named header, or "".
func (h Headers) Get(name string) string {
	value, _ := h.Lookup(name)
	return value
}

// Lookup returns the first value of the named header and whether there is one.
func (h Headers) Lookup(name string) (string, bool) {
	for i := range h {
		if h[i][0] == name {
			return h[i][1], true
		}
	}
	return "", false
}

// A headerIndex answers many look-ups for the price of one pass over the headers.
type headerIndex struct {
	headers Headers
	// from holds, by a hash of the name, one more than the position before
	// which no header has that hash; 0 if none has it at all.
	from [256]uint8
}

func nameHash(name string) uint8 {
	return uint8(len(name))*31 + name[len(name)/2]*7 + name[len(name)-1]
}

func (x *headerIndex) build(h Headers) {
	x.headers = h
	for i := len(h) - 1; i >= 0; i-- {
		if name := h[i][0]; name != "" {
			x.from[nameHash(name)] = uint8(min(i+1, 255))
		}
	}
}

// get is Headers.Get.
func (x *headerIndex) get(name string) string {
	if name == "" || x.from[nameHash(name)] == 0 {
		return ""
	}
	return x.headers[x.from[nameHash(name)]-1:].Get(name)
}
