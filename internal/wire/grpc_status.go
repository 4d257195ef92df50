package wire

import (
	"encoding/base64"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// The codes of gRPC that the filter sends.
const (
	GRPCResourceExhausted = "8"
	GRPCUnavailable       = "14"
)

// grpcCodes has each code's name, and the status that Google's APIs give it over HTTP.
var grpcCodes = [...]struct {
	name   string
	status int
}{
	{"OK", 200}, {"CANCELLED", 499}, {"UNKNOWN", 500}, {"INVALID_ARGUMENT", 400}, {"DEADLINE_EXCEEDED", 504}, {"NOT_FOUND", 404},
	{"ALREADY_EXISTS", 409}, {"PERMISSION_DENIED", 403}, {"RESOURCE_EXHAUSTED", 429}, {"FAILED_PRECONDITION", 400}, {"ABORTED", 409},
	{"OUT_OF_RANGE", 400}, {"UNIMPLEMENTED", 501}, {"INTERNAL", 500}, {"UNAVAILABLE", 503}, {"DATA_LOSS", 500}, {"UNAUTHENTICATED", 401},
}

const grpcUnknown = 2

// IsGRPC goes by a request's content type, as Envoy does.
func IsGRPC(h Headers) bool {
	rest, found := strings.CutPrefix(h.Get("content-type"), "application/grpc")
	return found && (rest == "" || rest[0] == '+')
}

// hasGRPCMessages is IsGRPC as gRPC's servers see it. They allow parameters too.
func hasGRPCMessages(h Headers) bool {
	return IsGRPC(h) || startsWith(h.Get("content-type"), "application/grpc;")
}

// GRPCCode returns the first code that stands for an HTTP status.
func GRPCCode(status int) string {
	for code, known := range grpcCodes {
		if known.status == status {
			return strconv.Itoa(code)
		}
	}
	return strconv.Itoa(grpcUnknown)
}

// GRPCError returns the error in a gRPC answer's headers or trailers as Google's APIs give it
// over HTTP, so that one set of rules classifies both. status is 0 if there is no error.
func GRPCError(h Headers) (status int, body []byte) {
	text := h.Get("grpc-status")
	if text == "" || text == "0" {
		return 0, nil
	}
	code, err := strconv.Atoi(text)
	if err != nil || code <= 0 || code >= len(grpcCodes) {
		code = grpcUnknown
	}
	var details []string
	encoded := h.Get("grpc-status-details-bin")
	rich, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded[:min(len(encoded), maxMessage)], "="))
	const statusDetails = 3
	for _, detail := range fieldsOf(rich)[statusDetails] {
		if described := describeDetail(detail); described != "" {
			details = append(details, described)
		}
	}
	if ms := figure(h.Get("grpc-retry-pushback-ms")); ms > 0 {
		details = append(details, `{"retryAfterMs":`+strconv.FormatInt(ms, 10)+`}`)
	}
	status = grpcCodes[code].status
	body = fill(`{"error":{"code":`+strconv.Itoa(status)+`,"status":?,"message":?`, grpcCodes[code].name, unescape(truncate(h.Get("grpc-message"), maxMessage)))
	return status, append(body, `,"details":[`+strings.Join(details, ",")+`]}}`...)
}

// statusTexts open the reasons with which Google closes a socket, where those do not open with the status itself.
var statusTexts = [...][2]string{
	{"resource has been exhausted", "RESOURCE_EXHAUSTED"}, {"resource exhausted", "RESOURCE_EXHAUSTED"},
	{"you exceeded your current quota", "RESOURCE_EXHAUSTED"}, {"the service is currently unavailable", "UNAVAILABLE"},
}

// FailureInClosing reads the reason of a close frame, which from Google is a gRPC error cut short. It returns nil if there is none.
func FailureInClosing(reason string) *Failure {
	if reason == "" {
		return nil
	}
	f := &Failure{Message: reason}
	for _, code := range grpcCodes {
		if strings.HasPrefix(reason, code.name+":") {
			f.Type = code.name
		}
	}
	for _, text := range statusTexts {
		if startsWith(reason, text[0]) {
			f.Type = text[1]
		}
	}
	f.readMessage("")
	return f
}

// smallMessage has a message's fields by their numbers, a varint as its digits.
type smallMessage map[protowire.Number][][]byte

func fieldsOf(message []byte) smallMessage {
	fields := smallMessage{}
	EachField(message, func(number protowire.Number, varint uint64, bytes []byte) bool {
		if bytes == nil {
			bytes = strconv.AppendUint(nil, varint, 10)
		}
		fields[number] = append(fields[number], bytes)
		return true
	})
	return fields
}

func (m smallMessage) last(number protowire.Number) []byte {
	if values := m[number]; len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// describeDetail returns the JSON of a google.protobuf.Any that holds one of the details in google/rpc/error_details.proto, or "".
func describeDetail(packed []byte) string {
	wrapper := fieldsOf(packed)
	_, kind, _ := strings.Cut(string(wrapper.last(1)), "/google.rpc.")
	detail := fieldsOf(wrapper.last(2))
	var items []string
	switch kind {
	case "RetryInfo":
		delay := fieldsOf(detail.last(1))
		return string(fill(`{"retryDelay":{"seconds":?,"nanos":?}}`, string(delay.last(1)), string(delay.last(2))))
	case "QuotaFailure":
		for _, violation := range detail[1] {
			items = append(items, string(fill(`{"quotaId":?}`, string(fieldsOf(violation).last(5)))))
		}
		return `{"violations":[` + strings.Join(items, ",") + `]}`
	case "ErrorInfo":
		for _, entry := range detail[3] {
			pair := fieldsOf(entry)
			items = append(items, string(fill(`?:?`, string(pair.last(1)), string(pair.last(2)))))
		}
		return string(fill(`{"reason":?,"metadata":{`, string(detail.last(1)))) + strings.Join(items, ",") + `}}`
	}
	return ""
}
