package eval

import (
	"bytes"
	"compress/flate"
	_ "embed" // for packedZones
	"encoding/binary"
	"io"
	"strings"
	"sync"
	"time"
)

// packedZones is the IANA time zone database (public domain), as Go ships it. It is
// here because time.LoadLocation needs WASI calls that Envoy lacks. Inflated, it is
// each zone's name, a NUL, a 32-bit length, and its TZif data.
//
//go:generate go run ./internal/packzones zones.deflate
//go:embed zones.deflate
var packedZones string

// zoneData is inflated when a policy first names a zone.
var zoneData = sync.OnceValue(func() map[string][]byte {
	rest, err := io.ReadAll(flate.NewReader(strings.NewReader(packedZones)))
	require(err == nil)
	zones := map[string][]byte{}
	for len(rest) > 0 {
		name, data, _ := bytes.Cut(rest, []byte{0})
		end := 4 + binary.LittleEndian.Uint32(data)
		zones[string(name)], rest = data[4:end], data[end:]
	}
	return zones
})

// zone returns nil for an unknown name. The module has no local zone but UTC.
func (m *machine) zone(name string) *time.Location {
	if name == "" || name == "UTC" || name == "Local" {
		return time.UTC
	}
	zone, ok := m.program.zones.entries[name]
	if !ok {
		data := zoneData()[name]
		m.spend(len(data))
		name = strings.Clone(name)
		zone, _ = time.LoadLocationFromTZData(name, data) // nil if there is no data
		m.program.zones.put(name, zone, 2*len(data))
	}
	return zone
}
