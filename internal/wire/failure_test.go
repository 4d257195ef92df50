package wire

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func TestEnvelopes(t *testing.T) {
	for body, want := range map[string][3]string{ // code, type, message
		`{"error":{"message":"m","type":"tokens","param":null,"code":"c"}}`:                             {"c", "tokens", "m"},
		`{"type":"error","error":{"type":"t","message":"m","details":{"error_code":"c"}}}`:              {"c", "t", "m"},
		byteOrderMark + "\r\n" + `[{"error":{"code":429,"message":"m","status":"RESOURCE_EXHAUSTED"}}]`: {"429", "RESOURCE_EXHAUSTED", "m"},
		`{"error":{"code":null,"type":null,"status":400,"message":"\u006d"}}`:                           {"", "", "m"},
		`{"code":"Some resource has been exhausted","error":"m"}`:                                       {"Some resource has been exhausted", "", "m"},
		`{"object":"error","message":"m","type":"rate_limited","code":"1300"}`:                          {"1300", "rate_limited", "m"},
		`{"__type":"com.amazon.coral#ThrottlingException","Message":"m"}`:                               {"", "ThrottlingException", "m"},
		`{"base_resp":{"status_code":1002,"status_msg":"m"}}`:                                           {"1002", "", "m"},
		`{"error":{"message":"Provider failed","code":429,"metadata":{"raw":"m"}}}`:                     {"429", "", "Provider failed: m"},
		`{"error":{"message":"m","error_type":"t"}}`:                                                    {"", "t", "m"},
		`{"errors":[{"code":3040,"message":"m"}]}`:                                                      {"3040", "", "m"},
		`{"detail":"m"}`:                      {"", "", "m"},
		`{"detail":[{"type":"t","msg":"m"}]}`: {"", "t", "m"},
		`{"object":"error","message":{"detail":[{"type":"t","msg":"m"}]}}`: {"", "t", "m"},
		`"m"`:                 {"", "", "m"},
		"Too many requests\n": {"", "", "Too many requests"},
		": hi\r\n\r\nevent: error\r\ndata: {\"error\":\r\ndata: {\"code\":\"c\",\"message\":\"m\"}}\r\n\r\n": {"c", "", "m"},
	} {
		for form, body := range map[string][]byte{"": []byte(body), "gzip": compress("gzip", []byte(body)), "zlib": compress("zlib", []byte(body)), "raw": compress("raw", []byte(body))} {
			var h Headers
			if form != "" {
				h = encoded(form, nil)
			}
			if f := ParseFailure(h, body); f == nil || [3]string{f.Code, f.Type, f.Message} != want || f.Document != "" && !gjson.Parse(f.Document).IsObject() {
				t.Errorf("%s %q: got %+v, want %q", form, body, f, want)
			}
		}
	}
	if f := ParseFailure(Headers{{"x-amzn-errortype", "ThrottlingException:http://example.com/"}}, []byte(`{"message":"m"}`)); f.Type != "ThrottlingException" {
		t.Errorf("got %+v", f)
	}
}

func TestUnreadableFailures(t *testing.T) {
	huge := `{"message":"` + strings.Repeat("a", MaxErrorBody) + `"}`
	packed := compress("gzip", []byte(`{"message":"m"}`))
	for name, body := range map[string]string{
		"empty": "", "blank": " \n", "HTML": "<!DOCTYPE html><p>429", "cut off": `{"error":{"message":"m"`, "malformed": `{error: 1}`,
		"binary": "\x02\x03", "a page": strings.Repeat("text ", 1000), "huge": huge, "bomb": string(compress("gzip", []byte(huge))),
		"gzip cut off": string(packed[:len(packed)-4]), "deep": strings.Repeat(`{"a":`, 9000) + "1" + strings.Repeat("}", 9000), "no error": "data: [DONE]\n\n",
	} {
		if f := ParseFailure(encoded("gzip", nil), []byte(body)); f != nil {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestFactsInMessages(t *testing.T) {
	type facts struct {
		limit, used, requested int64
		wait                   time.Duration
	}
	waits := func(wait time.Duration) facts { return facts{-1, -1, -1, wait} }
	for message, want := range map[string]facts{
		"Rate limit reached for gpt-4o (TPM): Limit 30000, Used 29937, Requested ~385. Please try again in 644ms.": {30000, 29937, 385, 644 * ms},
		"Limit: 3 / min. Current: 4 / min.":                         {3, 4, -1, 0},
		"current: 1,526,210, limit: 1,500,000":                      {1500000, 1526210, -1, 0},
		"* metric a, limit: 15\n* metric b, limit: 0\n* limit: 9":   {0, -1, -1, 0},
		"Tokens per Minute (actual/limit): 65605/16000":             {16000, 65605, -1, 0},
		"your organization (1-2) of 40,000 input tokens per minute": {40000, -1, -1, 0},
		"max RPM: 20, please try again after 1 seconds":             {20, -1, -1, time.Second},
		"Limit 1.5k, Used 2 million, Requested 40 more":             {1500, 2000000, 40, 0},
		"a limit of 0.5 requests per second":                        {1, -1, -1, 0},
		"每 60 秒限 5 次，请约 23 秒后重试":                                    waits(23 * time.Second),
		"请1分30秒后再试":                                                 waits(90 * time.Second),
		"请等待2分钟":                                                    waits(2 * time.Minute),
		"Try again in 5s，or later":                                  waits(5 * time.Second),
		"Limit resets at: 2027-01-01 12:00:20 UTC":                  waits(30 * time.Second),
		"rate limit (1002), unused 5":                               waits(0),
		"Try again in 114h18m0s.":                                   waits(114*time.Hour + 18*time.Minute),
		"Please retry in 47.434392449s.":                            waits(47434392449),
		"Please RETRY AFTER 86400 seconds.":                         waits(24 * time.Hour),
		"Please wait about 1 minute and 5 seconds before retrying":  waits(65 * time.Second),
		`upstream said {\"retryDelay\": \"34s\"}`:                   waits(34 * time.Second),
		"try again in 3 months, or try again in 5":                  waits(0),
		"5-hour limit reached, resets at 2027-01-01T15:00:00Z (20)": waits(3*time.Hour + 10*time.Second),
		"You will regain access on 2027-01-02 at 00:00 UTC.":        waits(12*time.Hour + 10*time.Second),
	} {
		f := ParseFailure(Headers{{"date", earlierDate}}, fill(`{"message":?}`, message))
		if got := (facts{f.Limit, f.Used, f.Requested, f.MessageWait}); got != want {
			t.Errorf("%s: got %+v, want %+v", message, got, want)
		}
	}
	if got, want := Words(" Limit 30,000,\n Used 5.  Try in 1m2.5s."), "limit #, used #. try in #m#s."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWaitsInMembers(t *testing.T) {
	for members, want := range map[string]time.Duration{
		`"details":[{"@type":"QuotaFailure"},{"retryDelay":"34.5s"}]`:       34500 * ms,
		`"details":[{"retryDelay":{"seconds":"2","nanos":5000000}}]`:        2005 * ms,
		`"details":[{"metadata":{"quotaResetDelay":"2h3m4s"}}]`:             7384 * time.Second,
		`"metadata":{"retry_after_seconds":17,"retry_after_seconds_raw":1}`: 17 * time.Second,
		`"metadata":{"headers":{"Retry-After":"9"}}`:                        9 * time.Second,
		`"retry_after_ms":250`:                                  250 * ms,
		`"resets_in_seconds":1e99`:                              maxDuration,
		`"retry_after":-4,"retryAfter":true,"retryDelay":"NaN"`: 0,
	} {
		if got := ParseFailure(nil, []byte(`{"error":{`+members+`}}`)).DetailWait; got != want {
			t.Errorf("%s: got %v, want %v", members, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const message = "Tenant \"a?\"\n</b> is over its limit."
	for envelope, paths := range map[Envelope][3]string{ // the message's path, and the type's path and value
		"openai":    {"error.message", "error.code", "rate_limit_exceeded"},
		"":          {"error.message", "error.type", "rate_limit_error"},
		"anthropic": {"error.message", "error.type", "rate_limit_error"},
		"google":    {"error.message", "[error.code,error.status]", `[429,"RESOURCE_EXHAUSTED"]`},
		"aws":       {"message", "__type", "ThrottlingException"},
		"dashscope": {"message", "code", "Throttling.RateQuota"},
		"mistral":   {"message", "type", "rate_limited"},
	} {
		h, body := Refusal{429, "throttle", message}.Encode(envelope)
		if !json.Valid(body) || gjson.GetBytes(body, paths[0]).Str != message || gjson.GetBytes(body, paths[1]).String() != paths[2] {
			t.Errorf("%q: got %s", envelope, body)
		}
		if h.Get("content-type") != "application/json" || (h.Get("x-amzn-errortype") == paths[2]) != (envelope == EnvelopeAWS) {
			t.Errorf("%q: got %q", envelope, h)
		}
		if _, body := (Refusal{429, "quota", "Spent."}).Encode(envelope); !strings.Contains(gjson.GetBytes(body, paths[0]).Str, "usage quota") {
			t.Errorf("%q: clients that read messages would retry %s", envelope, body)
		}
	}
	for _, class := range []string{"oversize", "denied"} {
		if h, _ := (Refusal{400, class, ""}).Encode(EnvelopeAWS); strings.Contains(h.Get("x-amzn-errortype"), "Throttl") {
			t.Errorf("AWS's SDKs would retry a %s", class)
		}
	}
}

func TestRewriteFailure(t *testing.T) {
	f := ParseFailure(nil, []byte(`{"code":"Arrearage","message":"Pay \"up\"."}`))
	if got, want := string(RewriteFailure(f, "quota")), `{"error":{"message":"Pay \"up\".","type":"insufficient_quota","param":null,"code":"Arrearage"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := ParseFailure(nil, RewriteFailure(nil, "overload")); got.Code != "server_is_overloaded" || got.Message == "" {
		t.Errorf("got %+v", got)
	}
}

func TestCompress(t *testing.T) {
	for _, size := range []int{0, 100, 65535, 65536, 140_000} {
		body := []byte(shuffled(size, size, "a", "b"))
		fromGzip, err := gzip.NewReader(bytes.NewReader(Compress("GZIP", body)))
		if err != nil {
			t.Fatal(err)
		}
		fromZlib, err := zlib.NewReader(bytes.NewReader(Compress("deflate", body)))
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range []io.Reader{fromGzip, fromZlib, bytes.NewReader(Compress("", body))} {
			if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, body) {
				t.Errorf("%T, %d bytes: got %d, %v", r, size, len(got), err)
			}
		}
	}
}

func TestNarrowAcceptEncoding(t *testing.T) {
	for value, want := range map[string]string{
		"": "", "gzip, deflate": "gzip, deflate", "GZip;q=0.5,identity": "GZip;q=0.5,identity",
		"gzip, deflate, br, zstd": "gzip, deflate", "zstd,gzip": "gzip", "BR;q=1.0, *;q=0.1": "identity",
	} {
		if got, changed := NarrowAcceptEncoding(value); got != want || changed != (want != value) {
			t.Errorf("%q: got %q, %v", value, got, changed)
		}
	}
}

func FuzzFailure(f *testing.F) {
	f.Add([]byte(`[{"error":{"code":429,"message":"Limit 3,000, Used 2. Try again in 1m2.5s, resets at 2027-01-01T15:00:00Z","details":[{"retryDelay":"3s"}]}}]`))
	f.Add([]byte("event: error\ndata: {\"message\":\"(actual/limit): 1/2\"}\n\n"))
	f.Add(compress("gzip", []byte("Too many requests")))
	f.Fuzz(func(t *testing.T, body []byte) {
		got := ParseFailure(encoded("gzip", Headers{{"date", earlierDate}}), body)
		if got == nil {
			return
		}
		if min(got.Limit, got.Used, got.Requested) < -1 || min(got.MessageWait, got.DetailWait) < 0 || max(got.MessageWait, got.DetailWait) > maxDuration {
			t.Errorf("out of range: %+v", got)
		}
		if got.Document != "" && !json.Valid([]byte(got.Document)) || !json.Valid(RewriteFailure(got, "quota")) {
			t.Errorf("not JSON: %+v", got)
		}
	})
}
