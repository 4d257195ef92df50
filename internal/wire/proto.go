package wire

import (
	"encoding/binary"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// A protoReader reads the messages of a gRPC body as they pass, in constant memory. It tells a
// visitor of the fields that have a meaning, as a scanner does of JSON, and brackets each message as a document.
type protoReader struct {
	root []protoField
	// json has the estimator and the features.
	json *scanner

	// stack has the messages that are open, and is empty between two of the body's own.
	stack [maxProtoDepth]openMessage
	depth int
	// offset counts the bytes of the message in progress, and messages those that have ended.
	offset   int64
	messages int
	// head is the start of a prefix, or of a field's tag and the varint after it.
	head       [2 * binary.MaxVarintLen64]byte
	headLength int
	// left is how much is to come of a field's bytes, which are for node. With no node they are skipped.
	left  int64
	node  *node
	value []byte
	// unread counts the bytes of messages that are compressed or malformed.
	unread int64
}

type openMessage struct {
	fields []protoField
	endsAt int64
}

// tagProtoMessage brackets each message. It is above the tags of every visitor.
const tagProtoMessage tag = 255

// GRPCPrefixLength is that of the flag and the length before each message.
const GRPCPrefixLength = 5

// AppendGRPCMessage appends a message with its prefix.
func AppendGRPCMessage(body, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(body, 0), uint32(len(message))), message...)
}

// whole reports whether all that has come was read, and ended with a message.
func (r *protoReader) whole() bool { return r.depth == 0 && r.headLength == 0 && r.unread == 0 }

func (r *protoReader) read(p []byte, v visitor) {
	for len(p) > 0 {
		switch {
		case r.depth == 0:
			p = p[r.readPrefix(p, v):]
		case r.left > 0:
			p = p[r.readBytes(p, v):]
		default:
			p = p[r.readField(p, v):]
		}
		for r.depth > 0 && r.left == 0 && r.offset == r.stack[r.depth-1].endsAt {
			r.depth--
			if r.depth == 0 {
				r.messages++
				v.leave(tagProtoMessage, '}')
			}
		}
	}
}

func (r *protoReader) readPrefix(p []byte, v visitor) (used int) {
	used = copy(r.head[r.headLength:GRPCPrefixLength], p)
	r.headLength += used
	if r.headLength == GRPCPrefixLength {
		r.stack[0] = openMessage{r.root, int64(binary.BigEndian.Uint32(r.head[1:]))}
		r.depth, r.offset, r.headLength = 1, 0, 0
		v.enter(tagProtoMessage, '{')
		if r.head[0] != 0 {
			r.skipMessage()
		}
	}
	return used
}

// unreadable stands for the rest of a message that cannot be read.
var unreadable = &node{}

func (r *protoReader) skipMessage() {
	r.depth, r.headLength, r.node, r.left = 1, 0, unreadable, r.stack[0].endsAt-r.offset
	r.unread++ // even if nothing is left of it
}

// readField reads a field's tag, and its number or its length.
func (r *protoReader) readField(p []byte, v visitor) (used int) {
	open, before := &r.stack[r.depth-1], r.headLength
	room := open.endsAt - r.offset
	used = copy(r.head[before:], p[:min(int64(len(p)), room)])
	head := r.head[:before+used]
	number, wireType, size := protowire.ConsumeTag(head)
	var varint uint64
	if size > 0 && (wireType == protowire.VarintType || wireType == protowire.BytesType) {
		var more int
		varint, more = protowire.ConsumeVarint(head[size:])
		size += more
		if more < 0 {
			size = more
		}
	}
	if size < 0 {
		r.offset, r.headLength = r.offset+int64(used), len(head)
		if len(head) == len(r.head) || int64(used) == room { // no more of it can come
			r.skipMessage()
		}
		return used
	}
	used = size - before
	r.offset, r.headLength = r.offset+int64(used), 0
	if !r.beginField(findField(open.fields, number), wireType, varint, v) {
		r.skipMessage()
	}
	return used
}

// beginField reports whether the field is well formed. varint is its value or its length.
func (r *protoReader) beginField(field *protoField, wireType protowire.Type, varint uint64, v visitor) (ok bool) {
	switch wireType {
	case protowire.VarintType:
		if field != nil && field.node != nil && field.node.use == useValue {
			r.value = strconv.AppendInt(r.value[:0], int64(varint), 10)
			v.value(field.node.tag, r.value, false)
		}
		return true
	case protowire.Fixed32Type:
		field, varint = nil, 4
	case protowire.Fixed64Type:
		field, varint = nil, 8
	case protowire.BytesType:
	default: // proto3 has no groups
		return false
	}
	if varint > uint64(r.stack[r.depth-1].endsAt-r.offset) {
		return false
	}
	switch {
	case field == nil:
		r.left, r.node = int64(varint), nil
	case field.node == nil:
		r.stack[r.depth] = openMessage{field.inner, r.offset + int64(varint)}
		r.depth++
	default:
		r.left, r.node, r.value = int64(varint), field.node, r.value[:0]
		r.json.features |= r.node.proves
		if r.node.use == useText {
			r.json.text.add(separator)
		} else if r.node.tag != 0 && (r.node.use == useIgnore || varint == 0) {
			v.value(r.node.tag, []byte("?")[:min(varint, 1)], true) // of these only the presence matters
		}
	}
	return true
}

func (r *protoReader) readBytes(p []byte, v visitor) (used int) {
	p = p[:min(int64(len(p)), r.left)]
	r.offset, r.left = r.offset+int64(len(p)), r.left-int64(len(p))
	switch n := r.node; {
	case n == nil:
	case n == unreadable:
		r.unread += int64(len(p))
	case n.use == useText:
		r.json.text.add(p)
	case n.use == usePieces:
		v.value(n.tag, p, true)
	case n.use == useValue:
		r.value = append(r.value, p[:min(len(p), maxValue-len(r.value))]...)
		if r.left == 0 {
			v.value(n.tag, r.value, true)
		}
	}
	return len(p)
}
