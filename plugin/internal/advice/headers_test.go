package advice

import (
	"slices"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

func TestOnlyARefusalIsLabelled(t *testing.T) {
	for class, want := range map[policy.Class]Draft{
		policy.ClassOverload: {{"x-llmlimit-class", "overload"}, {"x-llmlimit-source", "local"}, {"x-llmlimit-reason", "why"}},
		ClassDenied:          {{"x-llmlimit-source", "local"}, {"x-llmlimit-reason", "why"}},
		policy.ClassNone:     nil,
	} {
		var draft Draft
		(&Caller{Client: &sdk}).Annotate(&draft, &policy.Verdict{Class: class, Reason: "why"}, &Advice{}, SourceLocal)
		equal(t, string(class), draft, want)
	}
}

func TestEachClientGetsItsOwnEnvelopeAndWaitHeader(t *testing.T) {
	for name, c := range map[string]struct {
		ofClient, want wire.Envelope
		endpoint       wire.Endpoint
		amazonWait     string
	}{
		"by the endpoint":        {"", wire.EnvelopeAnthropic, wire.EndpointMessages, ""},
		"by the SDK before that": {wire.EnvelopeMistral, wire.EnvelopeMistral, wire.EndpointChat, ""},
		"Amazon's endpoint":      {"", wire.EnvelopeAWS, wire.EndpointConverse, "1500"},
		"Amazon's SDK":           {wire.EnvelopeAWS, wire.EnvelopeAWS, wire.EndpointChat, "1500"},
	} {
		caller := Caller{Client: &policy.Client{SDK: "sdk", Envelope: c.ofClient}, Endpoint: c.endpoint, Hints: true}
		draft := Draft{{"x-ms-retry-after-ms", "9"}}
		caller.Annotate(&draft, new(throttle(0)), &Advice{Retry: true, Tell: 1500 * millisecond}, SourceUpstream)
		equal(t, name, caller.Envelope(), c.want)
		equal(t, name, wire.Headers(draft).Get("x-amz-retry-after"), c.amazonWait)
		equal(t, name+": a wait that Azure's SDK would prefer", wire.Headers(draft).Get("x-ms-retry-after-ms"), "")
	}
}

func TestAFutileRetryLosesEveryWaitHeader(t *testing.T) {
	draft := Draft{{"retry-after", "1"}, {"retry-after", "2"}, {"retry-after-ms", "1"}, {"x-ms-retry-after-ms", "1"}, {"x-amz-retry-after", "1"}, {"x-should-retry", "true"}}
	(&Caller{Client: &sdk, Hints: true}).Annotate(&draft, &policy.Verdict{Class: policy.ClassNone}, &Advice{}, SourceUpstream)
	equal(t, "headers", draft, Draft{{"x-should-retry", "false"}})
}

func TestARedraftKeepsAllButTheFraming(t *testing.T) {
	provider := wire.Headers{
		{":status", "429"}, {"content-length", "9"}, {"transfer-encoding", "chunked"},
		{"content-type", "text/html"}, {"content-encoding", "gzip"}, {"request-id", "7"},
	}
	before := slices.Clone(provider)
	equal(t, "with the same body", Redraft(provider, nil), Draft(before[3:]))
	equal(t, "with a new body", Redraft(provider, wire.Headers{{"content-type", "application/json"}}), Draft{{"request-id", "7"}, {"content-type", "application/json"}})
	equal(t, "the provider's own", provider, before)
}
