package rig

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Header holds one value for each name.
type Header map[string]string

// Request is a plain HTTP call. The zero value is an empty chat call to OpenAI.
type Request struct {
	Method, Host, Path string
	// Key is sent as a bearer token.
	Key             string
	Header, Trailer Header
	Body            string
	// Chunked leaves out the content-length.
	Chunked bool
	HTTP2   bool
}

// Reply is a whole response. Its body is as it was sent, even if compressed.
type Reply struct {
	// Status is 0 if no headers came.
	Status          int
	Header, Trailer http.Header
	Body            string
	// Err is why the response is missing or incomplete.
	Err error
}

// Client calls one proxy, and never retries. It is safe for concurrent use.
type Client struct {
	URL          string
	http1, http2 *http.Transport
	unshared     *http.Transport // HTTP/2, with a connection for each call
	t            testing.TB
}

// NewClient returns a client that lasts until the test ends.
func NewClient(t testing.TB, url string) *Client {
	transport := func(http2 bool) *http.Transport {
		tr := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, Protocols: new(http.Protocols)}
		tr.Protocols.SetHTTP1(!http2)
		tr.Protocols.SetUnencryptedHTTP2(http2)
		t.Cleanup(tr.CloseIdleConnections)
		return tr
	}
	c := &Client{URL: url, http1: transport(false), http2: transport(true), unshared: transport(true), t: t}
	c.unshared.DisableKeepAlives = true
	return c
}

// Open sends r with the given body in place of its own, and returns once the response's headers have come.
func (c *Client) Open(ctx context.Context, r Request, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodPost), c.URL+cmp.Or(r.Path, "/v1/chat/completions"), body)
	if err != nil {
		return nil, err
	}
	request.Host = cmp.Or(r.Host, "api.openai.com")
	if r.Chunked {
		request.ContentLength = -1
	} else if request.ContentLength == 0 {
		request.ContentLength = int64(len(r.Body))
	}
	for name, value := range r.Trailer {
		if request.Trailer == nil {
			request.Trailer = http.Header{}
		}
		request.Trailer.Set(name, value)
	}
	request.Header.Set("content-type", "application/json")
	if r.Key != "" {
		request.Header.Set("authorization", "Bearer "+r.Key)
	}
	for name, value := range r.Header {
		request.Header.Set(name, value)
	}
	switch {
	case r.HTTP2 && r.Trailer != nil:
		// Envoy 1.36 ends a connection, with all its streams, at trailers that cross any local reply.
		return c.unshared.RoundTrip(request)
	case r.HTTP2:
		return c.http2.RoundTrip(request)
	}
	return c.http1.RoundTrip(request)
}

// Send makes a call that may fail.
func (c *Client) Send(ctx context.Context, r Request) Reply {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := c.Open(ctx, r, strings.NewReader(r.Body))
	if err != nil {
		return Reply{Err: err}
	}
	return Read(response)
}

var plainTransport = &http.Transport{DisableCompression: true}

// Send makes one HTTP/1.1 call for a caller that has no test, and so no Client.
func Send(url string, r Request) Reply {
	return (&Client{URL: url, http1: plainTransport}).Send(context.Background(), r)
}

// Read reads the rest of a response, and closes it.
func Read(response *http.Response) Reply {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, response.Trailer, string(body), err}
}

// Do makes a call, and marks the test as failed unless a whole response comes.
func (c *Client) Do(r Request) Reply {
	c.t.Helper()
	reply := c.Send(c.t.Context(), r)
	if reply.Err != nil {
		c.t.Errorf("the call to %s ended with status %d and %v", cmp.Or(r.Path, "chat"), reply.Status, reply.Err)
	}
	return reply
}
