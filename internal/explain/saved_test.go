package explain

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

func savedForms() map[string]string {
	const head, body = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 7\r\n", "{\"error\":\r\n\r\n{\"code\":\"slow\"}}"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte(body))
	_ = w.Close()
	plain := head + "\r\n" + body
	return map[string]string{
		"CRLF":            plain,
		"LF":              strings.ReplaceAll(plain, "\r", ""),
		"CR":              strings.ReplaceAll(plain, "\n", ""),
		"HTTP/2":          "HTTP/2 429 \r\nretry-after:7\r\n\r\n" + body,
		"HTTP/3":          "\n\nHTTP/3 429\nretry-after: 7\n\n" + body,
		"continue":        "HTTP/1.1 100 Continue\r\n\r\n" + plain,
		"tunnel":          "HTTP/1.0 200 Connection established\r\nretry-after: 1\r\n\r\nHTTP/2 307\r\nlocation: /\r\n\r\n" + plain,
		"folded":          head + "x-long: a\r\n b\r\n\r\n" + body,
		"gzip":            head + "Content-Encoding: gzip\r\n\r\n" + zipped.String(),
		"--compressed":    head + "Content-Encoding: gzip\r\nContent-Length: 9\r\n\r\n" + body,
		"--compressed br": head + "Content-Encoding: br\r\n\r\n" + body,
		"chunked":         head + "Transfer-Encoding: chunked\r\n\r\n" + body,
		"--raw":           head + fmt.Sprintf("Transfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", zipped.Len(), &zipped),
	}
}

func TestSavedForms(t *testing.T) {
	for name, text := range savedForms() {
		r, err := ParseSaved([]byte(text))
		failure := wire.ParseFailure(wire.Headers(r.Headers), []byte(r.Body))
		if err != nil || r.Status != 429 || r.Headers.Get("retry-after") != "7" || failure == nil || failure.Code != "slow" {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
}

func TestSavedFaults(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "status line",
		`{"error":{}}`:              "status line",
		"HTTP/2 4290\n\n":           "status line",
		"HTTP/1.1 100 Continue\n\n": "no final response",
		"\nHTTP/1.1 100\n\nHTTP/2 429\na: b\n{\"a\": 1}":   "line 6 is not a header",
		"HTTP/2 429\ncontent-encoding: br\n\n\x8b\x02\x80": "--compressed",
	} {
		if _, err := ParseSaved([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseSaved(f *testing.F) {
	for _, text := range savedForms() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if r, err := ParseSaved(text); err == nil && (r.Status < 200 || r.Status > 599 || len(r.Body) > len(text)) {
			t.Errorf("got %+v", r)
		}
	})
}
