package exchange

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// fill gives a field of a request a value that is not zero.
func fill(t testing.TB, field reflect.Value) {
	switch {
	case field.Kind() == reflect.Bool:
		field.SetBool(true)
	case field.Kind() == reflect.String:
		field.SetString(strings.Repeat("é\x00", 80)) // its length needs two bytes
	case field.CanInt():
		field.SetInt(math.MaxInt64 >> (64 - field.Type().Bits()))
	case field.CanUint():
		field.SetUint(math.MaxUint64 >> (64 - field.Type().Bits()))
	default:
		t.Fatalf("wire.Request has a field of type %v: add it to the report, and to this test", field.Type())
	}
}

func fullReport(t testing.TB) report {
	r := report{whole: true, spilling: true}
	for _, field := range reflect.ValueOf(&r.body).Elem().Fields() {
		fill(t, field)
	}
	r.survey = wire.SurveyBody([]byte(`{"previous_response_id":"a-llmh00000001","model":"m","metadata":{}}`), nil)
	return r
}

func roundTrip(t *testing.T, sent report) {
	t.Helper()
	if got, found := decodeReport([]byte(sent.encode())); !found || !reflect.DeepEqual(got, sent) {
		t.Errorf("the holder sent\n%+v, and the reader got\n%+v (found: %v)", sent, got, found)
	}
}

func TestAReportCarriesEveryFieldOfARequest(t *testing.T) {
	for field := range reflect.TypeFor[wire.Request]().Fields() {
		t.Run(field.Name, func(t *testing.T) {
			var r report
			fill(t, reflect.ValueOf(&r.body).Elem().FieldByIndex(field.Index))
			roundTrip(t, r)
		})
	}
	for _, r := range []report{{}, {whole: true}, {spilling: true}, fullReport(t)} {
		roundTrip(t, r)
	}
}

func TestEveryCutOfAReportDecodes(t *testing.T) {
	sent := fullReport(t)
	encoded := []byte(sent.encode())
	for size := range encoded {
		got, found := decodeReport(encoded[:size:size])
		if found != (size >= 3) || size < len(encoded)-8 && reflect.DeepEqual(got, sent) || !strings.HasPrefix(sent.body.Model, got.body.Model) {
			t.Errorf("the first %d bytes give %+v (found: %v)", size, got, found)
		}
	}
}

// Whatever decodes is a report like any other.
func FuzzDecodeReport(f *testing.F) {
	for _, r := range []report{{}, fullReport(f), {body: wire.Request{Model: "gpt-4o", MaxTokens: -1}}} {
		f.Add([]byte(r.encode()))
	}
	f.Add([]byte(strings.Repeat("\xff", 32)))                                     // a number that overflows
	f.Add([]byte(strings.Repeat("\x00", 9) + strings.Repeat("\xff", 9) + "\x01")) // a text of the greatest length
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if r, found := decodeReport(encoded); found {
			roundTrip(t, r)
		}
	})
}

func TestAnAskCarriesOnlyTheHeadersThatSayHowToReadTheBody(t *testing.T) {
	want := wire.Headers{
		{"content-length", "12"}, {"content-type", "multipart/form-data; boundary=a:b"},
		{"content-encoding", "gzip"}, {"content-encoding", "deflate"}, {"x-dashscope-sse", "enable"},
	}
	for _, keep := range []string{askPlain, askSpilling, askCollecting} {
		got, gotKeep := decodeAsk(encodeAsk(append(wire.Headers{{"authorization", "Bearer dummy"}}, want...), keep))
		if !reflect.DeepEqual(got, want) || gotKeep != keep {
			t.Errorf("got %v and %v, want %v and %v", got, gotKeep, want, keep)
		}
	}
}
