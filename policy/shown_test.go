package policy

import (
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

const misplacedKey = "sk-proj-Marked7Credential9Zq"

func TestATenantThatLooksLikeAKeyIsShownAsItsDigest(t *testing.T) {
	e, _ := newEngine(t, `{"tenant":"header:x-team","limits":[
		{"name":"named","match":{"tenant":"tenant:sk-telecom-matched"},"rpm":1,"overrides":{"tenant:sk-telecom-raised":{"rpm":2}}},
		{"name":"others","match":{"tenant":"!tenant:sk-telecom-excluded"},"per":[],"rpm":1,"shares":{"tenant:sk-telecom-sharing":2}},
		{"name":"glob","match":{"tenant":"sk-tel*"},"rpm":1}]}`, "")
	for sent, want := range map[string][2]string{
		misplacedKey:             {Digest(misplacedKey), "others"},
		"Bearer " + misplacedKey: {Digest(misplacedKey), "others"},
		"Asia-Pacific-Sales":     {"Asia-Pacific-Sales", "others"},
		"SK-Telecom-Matched":     {"SK-Telecom-Matched", "named others glob"},
		"sk-telecom-raised":      {"sk-telecom-raised", "others glob"},
		"sk-telecom-excluded":    {"sk-telecom-excluded", "glob"},
		"sk-telecom-sharing":     {"sk-telecom-sharing", "others glob"},
		"SK-telecom-unnamed":     {Digest("SK-telecom-unnamed"), "others glob"},
	} {
		c := begin(e, "x-team", sent)
		got, bucket := [2]string{c.Tenant(), applying(c)}, c.SelectBucket(Selector{Kind: SelectTenant})
		if got != want || c.FoldedTenant() != strings.ToLower(want[0]) || bucket != strings.ToLower(sent) {
			t.Errorf("%s: got %q, %q and the bucket %q; want %q", sent, got, c.FoldedTenant(), bucket, want)
		}
	}
}

func TestATenantIsScreenedUnlessACertificateGaveIt(t *testing.T) {
	const namespace = "sk-telecom-research"
	for _, c := range []struct{ config, rules, want string }{
		{`{"tenant":"claim:team"}`, "", Digest(misplacedKey)},
		{`{"tenant":"namespace"}`, "", namespace},
		{`{"tenant":"namespace"}`, `tenant := input.claims.team`, Digest(misplacedKey)},
	} {
		e, host := newEngine(t, c.config, c.rules)
		host.properties = map[string]string{"uri_san_peer_certificate": "spiffe://x/ns/" + namespace + "/sa/a"}
		got := begin(e, "authorization", bearerJWT(`{"team":"`+misplacedKey+`"}`)).Tenant()
		if got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestABucketIsShownWithoutACredential(t *testing.T) {
	e, _ := newEngine(t, `{"prices":{"*":{"input":1,"output":1},"xai-grok-4-fast-eu":{"input":2,"output":2}}}`, "")
	for sent, want := range map[string][2]string{
		misplacedKey:         {Digest(misplacedKey), Digest(misplacedKey)},
		"Ann":                {"ann", "ann"},
		"xai-Grok-4-fast-eu": {Digest("xai-Grok-4-fast-eu"), "xai-grok-4-fast-eu"},
	} {
		c := begin(e, "x-user", sent)
		c.Describe(&wire.Request{Model: sent})
		for i, s := range []Selector{{SelectHeader, "x-user"}, {Kind: SelectModel}} {
			got := c.ShownBucket(s, c.SelectBucket(s))
			if got != want[i] {
				t.Errorf("%s as %v: got %q, want %q", sent, s, got, want[i])
			}
		}
	}
}

func TestAnOverrideInRegoAppliesToANameThatLooksLikeAKey(t *testing.T) {
	e, _ := newEngine(t, `{"tenant":"header:x-team"}`, `limits := [{"name":"l","rpm":1,"overrides":{"tenant:sk-telecom-research":{"rpm":2}}}]`)
	c := begin(e, "x-team", "sk-telecom-research")
	got := c.Admit().Limits[0].FiguresFor(c).Meters[0].Amount
	if got != 2 {
		t.Errorf("got rpm %d, want 2", got)
	}
}
