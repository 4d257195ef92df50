package wire

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Method says where the facts are in the messages of a gRPC method.
type Method struct{ Request, Answer Fields }

// Fields says what the fields of a protobuf message mean. It is written as in
//
//	model=2 text=1.1.1,17 max_tokens=7
//
// where 1.1.1 is field 1 of the message in field 1 of the message in field 1.
type Fields struct {
	// Text is as it was written.
	Text   string
	fields []protoField
}

// protoField is a message that has fields of its own, or else a place that a node describes.
type protoField struct {
	number protowire.Number
	inner  []protoField
	node   *node
}

const maxProtoDepth = 8

// innerJSON is for a method that wraps a request or an answer of an HTTP API.
func innerJSON(t tag) *node { return &node{use: usePieces, tag: t} }

var (
	requestMeanings = map[string]*node{
		"model": value(tagProtoModel), "max_tokens": value(tagMaxTokens), "choices": value(tagChoices), "xai_tier": value(tagXAITier),
		"text": anyText, "media": {tag: tagProtoMedia}, "history": ignored.proving(hasHistory), "result_id": value(tagResultID),
		"json": innerJSON(tagRequestJSON),
	}
	answerMeanings = map[string]*node{
		"prompt": value(tagPrompt), "tool_prompt": value(tagToolInput), "cached": value(tagReadWithin),
		"output": value(tagOutput), "reasoning": value(tagThoughts), "total": value(tagTotal),
		"text": anyText, "thoughts": anyText.proving(showsReasoning), "image": {tag: tagImage}, "embedding": {tag: tagEmbedding},
		"model": value(tagBillModel), "cost_ticks": value(tagCostTicks), "receipt_id": value(tagRequestID), "json": innerJSON(tagAnswerJSON),
	}
)

// ParseRequestFields reads the Fields of a request.
func ParseRequestFields(text string) (Fields, error) { return parseFields(text, requestMeanings) }

// ParseAnswerFields reads the Fields of an answer.
func ParseAnswerFields(text string) (Fields, error) { return parseFields(text, answerMeanings) }

func parseFields(text string, meanings map[string]*node) (Fields, error) {
	entries := strings.Fields(text)
	f := Fields{Text: strings.Join(entries, " ")}
	for _, entry := range entries {
		name, places, _ := strings.Cut(entry, "=")
		if meanings[name] == nil {
			return f, errors.New("no field can mean " + strconv.Quote(name))
		}
		for place := range strings.SplitSeq(places, ",") {
			if numbers := strings.Split(place, "."); len(numbers) > maxProtoDepth || !addField(&f.fields, numbers, meanings[name]) {
				return f, errors.New(strconv.Quote(entry) + " needs up to 8 field numbers, as in text=1.2, that have no other meaning")
			}
		}
	}
	return f, nil
}

func addField(fields *[]protoField, numbers []string, meaning *node) (ok bool) {
	number, err := strconv.ParseInt(numbers[0], 10, 32)
	if err != nil || !protowire.Number(number).IsValid() {
		return false
	}
	field := findField(*fields, protowire.Number(number))
	if field == nil {
		*fields = append(*fields, protoField{number: protowire.Number(number)})
		field = &(*fields)[len(*fields)-1]
	}
	switch {
	case field.node != nil:
		return false
	case len(numbers) > 1:
		return addField(&field.inner, numbers[1:], meaning)
	}
	field.node = meaning
	return field.inner == nil
}

func findField(fields []protoField, number protowire.Number) *protoField {
	for i := range fields {
		if fields[i].number == number {
			return &fields[i]
		}
	}
	return nil
}

// AppendField appends a field for a meaning, at the first place that has it. value is a string or an int.
// It is for tools that make calls, and appends nothing if no field has that meaning.
func (f *Fields) AppendField(message []byte, meaning string, value any) []byte {
	for entry := range strings.FieldsSeq(f.Text) {
		places, found := strings.CutPrefix(entry, meaning+"=")
		if !found {
			continue
		}
		place, _, _ := strings.Cut(places, ",")
		for _, text := range slices.Backward(strings.Split(place, ".")) {
			number, _ := strconv.Atoi(text)
			if count, isNumber := value.(int); isNumber {
				value = string(protowire.AppendVarint(protowire.AppendTag(nil, protowire.Number(number), protowire.VarintType), uint64(count)))
			} else {
				value = string(protowire.AppendString(protowire.AppendTag(nil, protowire.Number(number), protowire.BytesType), value.(string)))
			}
		}
		return append(message, value.(string)...)
	}
	return message
}

// EachField visits the fields of a whole message. It reports whether the message was well formed and visit accepted them all.
func EachField(message []byte, visit func(number protowire.Number, varint uint64, bytes []byte) bool) (ok bool) {
	for len(message) > 0 {
		number, wireType, size := protowire.ConsumeTag(message)
		if size < 0 {
			return false
		}
		message = message[size:]
		var varint uint64
		var bytes []byte
		switch wireType {
		case protowire.VarintType:
			varint, size = protowire.ConsumeVarint(message)
		case protowire.BytesType:
			bytes, size = protowire.ConsumeBytes(message)
		default:
			size = protowire.ConsumeFieldValue(number, wireType, message)
		}
		if size < 0 || !visit(number, varint, bytes) {
			return false
		}
		message = message[size:]
	}
	return true
}
