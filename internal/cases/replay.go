package cases

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/sdk"
)

// Call describes a request to Replay.
type Call struct {
	URL, Model string
	SDK        sdk.SDK
	Headers    host.Headers
	// Time is when it is made, which decides the overrides that apply.
	Time time.Time
}

// Replay returns a case that makes one call, gets the given response, and expects nothing.
func Replay(file string, call Call, response host.Response) (*Case, error) {
	r := defaultRequest
	r.url, r.model, r.headers, r.hasKey = call.URL, call.Model, call.Headers, true
	r.sdk = call.SDK
	headers := slices.DeleteFunc(slices.Clone(response.Headers), isFraming)
	c := oneCall("", Position{File: file}, r, answer{status: response.Status, headers: headers, body: response.Body, hasBody: true})
	c.start = call.Time
	return c, checkURL(r.url)
}
