package wire

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
)

// Opcode is the kind of a WebSocket frame, as in RFC 6455.
type Opcode byte

// The opcodes.
const (
	OpContinuation Opcode = 0
	OpText         Opcode = 1
	OpBinary       Opcode = 2
	OpClose        Opcode = 8
	OpPing         Opcode = 9
	OpPong         Opcode = 10
)

// IsControl reports a frame that is no part of a message.
func (o Opcode) IsControl() bool { return o >= OpClose }

const (
	finalBit, compressedBit, unknownBits = 0x80, 0x40, 0x30
	maskBit                              = 0x80
	maxControlPayload                    = 125
)

// SocketReader finds the frames in one direction of a WebSocket, in constant memory. The zero value is ready.
type SocketReader struct {
	// header is that of the frame in progress, of which so many bytes have come.
	header       [14]byte
	headerLength int
	inPayload    bool
	// left is how much of the frame's payload is to come, and mask is turned so that its low byte is for the next.
	left uint64
	mask uint32

	inMessage, compressed bool
	control               []byte
	lost                  bool
}

// Piece is some bytes of one frame.
type Piece struct {
	// Size counts the bytes of the stream, those of the frame's header too.
	Size   int
	Opcode Opcode
	// Starts and Ends are of a message, which may have several frames, or of a control frame.
	Starts, Ends bool
	// Compressed is of the whole message.
	Compressed bool
	// Lost means that a frame has broken the protocol, here or before, so that no later one can be found.
	Lost bool

	payload []byte
	mask    uint32
}

// Next reads the piece that p starts with. p must not be empty.
func (r *SocketReader) Next(p []byte) Piece {
	var piece Piece
	if !r.lost && !r.inPayload {
		piece.Starts = r.headerLength == 0 && Opcode(p[0]&15) != OpContinuation
		piece.Size = r.readHeader(p)
	}
	if r.lost {
		return Piece{Size: len(p), Lost: true}
	}
	piece.Opcode = Opcode(r.header[0] & 15)
	piece.Compressed = r.compressed && !piece.Opcode.IsControl()
	if !r.inPayload {
		return piece
	}
	size := int(min(r.left, uint64(len(p)-piece.Size)))
	piece.payload, piece.mask = p[piece.Size:][:size], r.mask
	piece.Size += size
	r.left, r.mask = r.left-uint64(size), turned(r.mask, size)
	if piece.Opcode.IsControl() {
		r.control = piece.AppendPayload(r.control)
	}
	if r.left == 0 {
		r.inPayload, r.headerLength, piece.Ends = false, 0, r.header[0]&finalBit != 0
		r.inMessage = r.inMessage && (piece.Opcode.IsControl() || !piece.Ends)
	}
	return piece
}

func turned(mask uint32, bytes int) uint32 {
	shift := 8 * (bytes & 3)
	return mask>>shift | mask<<(32-shift)
}

// readHeader returns how much of p belongs to the header.
func (r *SocketReader) readHeader(p []byte) (used int) {
	if r.headerLength == 0 {
		r.beginFrame(p[0])
	}
	for ; used < len(p) && r.headerLength < r.wholeHeaderLength(); used++ {
		r.header[r.headerLength] = p[used]
		r.headerLength++
	}
	if r.headerLength < r.wholeHeaderLength() {
		return used
	}
	r.inPayload, r.left, r.mask = true, uint64(r.header[1]&^maskBit), 0
	switch r.left {
	case 126:
		r.left = uint64(binary.BigEndian.Uint16(r.header[2:]))
	case 127:
		r.left = binary.BigEndian.Uint64(r.header[2:])
	}
	// Either side may mask or not, since a lenient server takes both.
	if r.header[1]&maskBit != 0 {
		r.mask = binary.LittleEndian.Uint32(r.header[r.headerLength-4:])
	}
	r.lost = r.lost || r.left >= 1<<63 || Opcode(r.header[0]&15).IsControl() && r.left > maxControlPayload
	return used
}

func (r *SocketReader) beginFrame(first byte) {
	switch Opcode(first & 15) {
	case OpText, OpBinary:
		r.lost, r.inMessage, r.compressed = r.inMessage, true, first&compressedBit != 0
	case OpContinuation:
		r.lost = !r.inMessage
	case OpClose, OpPing, OpPong:
		r.lost, r.control = first&finalBit == 0, r.control[:0]
	default:
		r.lost = true
	}
	r.lost = r.lost || first&unknownBits != 0
}

// wholeHeaderLength goes by as much of the header as has come.
func (r *SocketReader) wholeHeaderLength() int {
	length := 2
	if r.headerLength < length {
		return length
	}
	switch r.header[1] &^ maskBit {
	case 126:
		length += 2
	case 127:
		length += 8
	}
	if r.header[1]&maskBit != 0 {
		length += 4
	}
	return length
}

// BetweenMessages reports whether a frame of any kind could be put into the stream here.
func (r *SocketReader) BetweenMessages() bool { return !r.lost && !r.inMessage && r.headerLength == 0 }

// Control returns the payload of the control frame that has just ended.
func (r *SocketReader) Control() []byte { return r.control }

// Closing reads the close frame that has just ended. code is 0 if it has none.
func (r *SocketReader) Closing() (code int, reason string) {
	if len(r.control) < 2 {
		return 0, ""
	}
	return int(binary.BigEndian.Uint16(r.control)), string(r.control[2:])
}

// Payload returns the piece's payload. One that is masked is unmasked into scratch.
func (p *Piece) Payload(scratch []byte) []byte {
	if p.mask == 0 {
		return p.payload
	}
	return p.AppendPayload(scratch[:0])
}

// AppendPayload appends the piece's payload, unmasked.
func (p *Piece) AppendPayload(to []byte) []byte { return appendMasked(to, p.payload, p.mask) }

func appendMasked(to, payload []byte, mask uint32) []byte {
	to = append(to, payload...)
	rest, wide := to[len(to)-len(payload):], uint64(mask)<<32|uint64(mask)
	for ; len(rest) >= 32 && mask != 0; rest = rest[32:] { // a branch costs much more in wasm than a word does
		block := (*[32]byte)(rest)
		binary.LittleEndian.PutUint64(block[0:], binary.LittleEndian.Uint64(block[0:])^wide)
		binary.LittleEndian.PutUint64(block[8:], binary.LittleEndian.Uint64(block[8:])^wide)
		binary.LittleEndian.PutUint64(block[16:], binary.LittleEndian.Uint64(block[16:])^wide)
		binary.LittleEndian.PutUint64(block[24:], binary.LittleEndian.Uint64(block[24:])^wide)
	}
	for i := 0; i < len(rest) && mask != 0; i++ {
		rest[i] ^= byte(mask >> (8 * (i & 3)))
	}
	return to
}

// AppendFrame appends a frame that is a whole message, or a control frame. A client's must be masked.
func AppendFrame(to []byte, op Opcode, payload []byte, masked bool) []byte {
	var flag byte
	if masked {
		flag = maskBit
	}
	to = append(to, finalBit|byte(op))
	switch size := len(payload); {
	case size <= maxControlPayload:
		to = append(to, flag|byte(size))
	case size < 1<<16:
		to = binary.BigEndian.AppendUint16(append(to, flag|126), uint16(size))
	default:
		to = binary.BigEndian.AppendUint64(append(to, flag|127), uint64(size))
	}
	if !masked {
		return append(to, payload...)
	}
	mask := rand.Uint32()
	return appendMasked(binary.LittleEndian.AppendUint32(to, mask), payload, mask)
}

// maxCloseReason is what a close frame has room for.
const maxCloseReason = maxControlPayload - 2

// ClosePayload returns the payload of a close frame. A long reason is cut.
func ClosePayload(code int, reason string) []byte {
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxCloseReason)], "")
	return append(binary.BigEndian.AppendUint16(nil, uint16(code)), reason...)
}
