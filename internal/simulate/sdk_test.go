package simulate

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/sdk"
)

func TestWhatEachSDKDoesWithARefusal(t *testing.T) {
	const s, ms, stops = time.Second, time.Millisecond, time.Duration(-1)
	for _, c := range []struct {
		sdk          string // and its version, after a space
		status, try  int
		header, body string
		want         time.Duration
	}{
		{"openai-python", 429, 0, "", "", 500 * ms},
		{"openai-python", 503, 1, "", "", s},
		{"openai-python", 429, 2, "retry-after=1", "", stops},
		{"openai-python", 400, 0, "", "", stops},
		{"openai-python", 400, 0, "x-should-retry=true", "", 500 * ms},
		{"openai-python", 429, 0, "x-should-retry=false retry-after=1", "", stops},
		{"openai-python", 429, 0, "retry-after-ms=1500 retry-after=2", "", 1500 * ms},
		{"openai-python", 0, 0, "", "", 500 * ms},
		{"openai-python 2.51.0", 429, 0, "retry-after=60", "", 60 * s},
		{"openai-python 2.51.0", 429, 0, "retry-after=61", "", 500 * ms},
		{"openai-python 2.52.0", 429, 0, "retry-after=120", "", 120 * s},
		{"openai-python 2.52.0", 429, 0, "retry-after=121 x-should-retry=true", "", stops},
		{"anthropic-python 1.5.0", 529, 0, "retry-after=90", "", 500 * ms},
		{"anthropic-python 1.6.0", 429, 0, "retry-after=86400", "", 24 * time.Hour},
		{"openai-node 6.25.0", 429, 0, "retry-after=60", "", 500 * ms},
		{"openai-node 7.4.0", 429, 0, "retry-after=90", "", 90 * s},
		{"openai-node 7.5.0", 429, 0, "retry-after=90", "", 500 * ms},
		{"openai-go 3.66.0", 429, 0, "retry-after=30", "", 8 * s},
		{"openai-go 3.111.0", 429, 0, "retry-after=30", "", 30 * s},
		{"openai-ruby", 429, 0, "retry-after=30", "", 8 * s},
		{"boto3", 429, 0, "x-amz-retry-after=3000 x-should-retry=false", "", 3 * s},
		{"boto3", 429, 0, "x-amz-retry-after=30000", "", 5 * s},
		{"boto3", 429, 0, "retry-after=3", "", 0},
		{"boto3", 400, 0, "x-amzn-errortype=ThrottlingException", "", 0},
		{"boto3", 529, 0, "", "", stops},
		{"boto3", 429, 2, "", "", stops},
		{"boto3 1.43.11", 429, 3, "x-amz-retry-after=3000", "", 0},
		{"google-genai", 429, 0, "retry-after=1 x-should-retry=true", "", stops},
		{"mistralai", 429, 0, "retry-after=1", "", stops},
		{"curl", 429, 0, "retry-after=1", "", stops},
		{"aws-go 1.47.0", 429, 0, "x-amz-retry-after=3000", "", 0},
		{"aws-node", 429, 0, "x-amz-retry-after=30000", "", 5 * s},
		{"azure-go", 429, 0, "retry-after=61", "", stops},
		{"litellm", 429, 0, "retry-after=61", "", s},
		{"codex", 429, 0, "retry-after-ms=3000", "", stops},
		{"codex", 429, 0, "retry-after=61", "", 61 * s},
		{"xai", 429, 0, "retry-after=1", "", stops},
		{"vercel-ai", 429, 0, "retry-after=59 x-should-retry=false", "", 59 * s},
		{"vercel-ai", 429, 1, "retry-after=60", "", 4 * s},
		{"vercel-ai 4.3.0", 429, 0, "retry-after=9", "", 2 * s},
		{"langchain-js", 429, 0, "retry-after-ms=3000", "", stops},
		{"langchain-js", 429, 0, "retry-after=60", "", 60 * s},
		{"langchain-js", 429, 0, "retry-after=61", "", stops},
		{"langchain-js", 429, 0, "", "Please try again in 5s.", 5 * s},
		{"langchain-js", 429, 0, "retry-after=1", "Check your billing details.", stops},
		{"langchain-js", 503, 5, "", "", 32 * s},
		{"claude-code", 429, 9, "retry-after=4 retry-after-ms=1", "", 4 * s},
		{"claude-code", 429, 0, "retry-after=61", "", stops},
		{"claude-code", 529, 2, "", "", stops},
	} {
		name, version, _ := strings.Cut(c.sdk, " ")
		client, err := newClient(&Group{SDK: name, Version: version})
		if err != nil {
			t.Fatal(err)
		}
		var headers host.Headers
		for pair := range strings.FieldsSeq(c.header) {
			name, value, _ := strings.Cut(pair, "=")
			headers = append(headers, [2]string{name, value})
		}
		got, again := client.next(&failure{status: c.status, try: c.try, headers: headers, body: c.body})
		if !again {
			got = stops
		}
		if got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// With OpenAI's real Python SDK, 25 of these calls succeeded and 309 attempts were
// refused. With ten retries the figures were 81 and 828.
func TestTheModelAgreesWithTheRealSDK(t *testing.T) {
	for _, c := range []struct{ retries, succeeded, refused int }{{2, 25, 309}, {10, 81, 828}} {
		g := burst(20)
		g.Retries = &c.retries
		got := without(t, spread[0].workload(nearlyEmpty, g)).Summary()
		near(t, "succeeded", float64(got.Succeeded), float64(c.succeeded), 0.15)
		near(t, "refused", float64(got.RefusedUpstream), float64(c.refused), 0.15)
	}
}

func TestTheModelsAreThoseOfTheCatalogue(t *testing.T) {
	if got := slices.Sorted(maps.Keys(models)); !slices.Equal(got, sdk.Names()) {
		t.Errorf("there are models of %v, and the catalogue has %v", got, sdk.Names())
	}
}
