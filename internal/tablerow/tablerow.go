// Package tablerow is the layout of one row of a table in shared data, and so also in a state file.
// It imports nothing of this module.
package tablerow

import (
	"encoding/binary"
	"time"
)

// A row is a run of entries: an ID, an expiry time, a count of uses, a length, and that many bytes.
const (
	expiryAt   = 16
	usesAt     = 24
	lengthAt   = 26
	headerSize = 28
)

// Entry is one entry of a row, header included.
type Entry []byte

// First returns the entry with which row starts, or nil.
func First(row []byte) Entry {
	if len(row) < headerSize {
		return nil
	}
	if size := headerSize + int(binary.LittleEndian.Uint16(row[lengthAt:])); size <= len(row) {
		return row[:size]
	}
	return nil
}

// Append adds an entry to a row.
func Append(row []byte, id [2]uint64, expiry time.Duration, uses uint16, value []byte) []byte {
	row = binary.LittleEndian.AppendUint64(row, id[0])
	row = binary.LittleEndian.AppendUint64(row, id[1])
	row = binary.LittleEndian.AppendUint64(row, uint64(expiry))
	row = binary.LittleEndian.AppendUint16(row, uses)
	row = binary.LittleEndian.AppendUint16(row, uint16(len(value)))
	return append(row, value...)
}

// ID names the entry.
func (e Entry) ID() [2]uint64 {
	return [2]uint64{binary.LittleEndian.Uint64(e), binary.LittleEndian.Uint64(e[8:])}
}

// Is reports whether the entry has that ID.
func (e Entry) Is(id [2]uint64) bool {
	return binary.LittleEndian.Uint64(e) == id[0] && binary.LittleEndian.Uint64(e[8:]) == id[1]
}

// Expiry is by the proxy's monotonic clock.
func (e Entry) Expiry() time.Duration { return time.Duration(binary.LittleEndian.Uint64(e[expiryAt:])) }

// Uses counts the entry's writes.
func (e Entry) Uses() uint16 { return binary.LittleEndian.Uint16(e[usesAt:]) }

// Value is what the entry holds.
func (e Entry) Value() []byte { return e[headerSize:] }
