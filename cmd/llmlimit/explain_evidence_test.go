package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/explain"
	"github.com/llmlimit/llmlimit/rego"
)

func linesNamed(x explain.Explanation, name string) (found []explain.Line) {
	for _, line := range x.Decisions {
		if line.Name == name {
			found = append(found, line)
		}
	}
	return found
}

// checkEvidence compares the one rule that is named with the verdict, which is the real module's.
func checkEvidence(t *testing.T, file string) {
	reasons, _ := rego.Files.ReadFile("reasons.rego")
	classOf := map[string]string{}
	for _, row := range regexp.MustCompile(`"([a-z-]+)": \{"class": "(\w+)"`).FindAllStringSubmatch(string(reasons), -1) {
		classOf[row[1]] = row[2]
	}
	claim, checked := regexp.MustCompile(`^(?:the (?:code|phrase|status) (".*"|\d+)|.*) means (\S+)$`), 0
	for _, x := range explanations(t, "", file) {
		evidence, class := linesNamed(x, "evidence"), linesNamed(x, "class")
		if len(class) == 0 || strings.HasPrefix(class[0].Value, "none: ") { // nothing was judged
			continue
		}
		if len(evidence) != 1 || !claim.MatchString(evidence[0].Value) {
			t.Errorf("no one rule is named in:\n%v", &x)
			continue
		}
		parts, reason := claim.FindStringSubmatch(evidence[0].Value), linesNamed(x, "reason")
		mark, means, source := parts[1], parts[2], sourceOf(t, evidence[0].Rule)
		if classOf[means] != class[0].Value || reason != nil && reason[0].Value != means {
			t.Errorf("the evidence is not the verdict's in:\n%v", &x)
		}
		if !strings.Contains(source, mark) || mark == "" && !strings.Contains(source, `"`+means+`"`) && !strings.Contains(source, `"stems"`) {
			t.Errorf("%s has not what is claimed in:\n%v", evidence[0].Rule, &x)
		}
		checked++
	}
	if checked == 0 {
		t.Error("no case was judged")
	}
	t.Logf("%d verdicts", checked)
}

func TestTheNamedEvidenceIsThatOfTheVerdict(t *testing.T) {
	checkEvidence(t, "../../rego/testdata/refusals.jsonl")
}

func TestExplainSaysWhyEvidenceLost(t *testing.T) {
	const alibaba = "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions"
	inFolderWith(t, map[string]string{"policy/p.rego": "package llmlimit.custom\n" + `class := "overload" if input.response.headers["x-mine"]` + "\n" + `class := "throttle" if input.response.headers["x-same"]`})
	for _, c := range []struct{ head, code, message, url, evidence, source, overruled string }{
		{"429", "insufficient_quota", "Rate limit reached.", "", `the code "insufficient_quota" means balance`, "insufficient_quota",
			`the phrase "rate limit reached" means rate-limit, but the code "insufficient_quota" outranks it`},
		{"429", "insufficient_quota", "Too many in-flight requests.", "", `the phrase "in-flight requests"`, "in-flight",
			`the code "insufficient_quota" means balance, but the phrase "in-flight requests" outranks all other marks`},
		{"429", "", "Request too large for m: rate limit.", "", `the phrase "request too large for"`, "too-large", "comes first in the tables"},
		{"429", "x_insufficient_funds_y", "No.", "", `a code with "insufficient" and "fund" means balance`, `"fund"`, "the status 429 means rate-limit, but a code with"},
		{"429", "insufficient_quota", "No.", alibaba, "the status 429", "429", "balance, but this provider's row gives it another meaning"},
		{"429", "", "You exceeded your current quota.", alibaba, "the status 429", "429", "lists it as misleading"},
		{"429", "", "See your billing page.", "", "the status 429", "429", "its clause does not say that anything has run out"},
		{"400", "", "Invalid value: insufficient balance", "", "no status, code or phrase", `"none"`, "it may be an echo of the request"},
		{"500", "", "Error parsing tool call: insufficient balance", "", "no status, code or phrase", `"none"`, "it is in a quotation"},
		{"500", "", "Busy.", "", "no status, code or phrase", `"none"`, "it does not count under the status 500"},
		{"429\nretry-after: 7200", "", "No.", "", "the length of the wait means long-wait", `"long-wait"`, "rate-limit, but the length of the wait overrules it"},
		{"429\nx-should-retry: false", "", "No.", "", "what the headers say", `"told-to-stop"`, "but what the headers say"},
		{"429\nx-mine: 1", "insufficient_quota", "No.", "", "your class rule says overload", "x-mine", "balance, but your class rule overrules it"},
		{"429\nx-same: 1", "", "Too many tokens per day. Limit 9, Requested 1. Try again in 2s.", "", "the short wait", `"rate-limit"`, "daily-limit, but the short wait"},
	} {
		args := []string{"-"}
		if c.url != "" {
			args = append(args, "--url", c.url)
		}
		x := explanations(t, "HTTP/2 "+c.head+"\n\n"+`{"error":{"code":"`+c.code+`","message":"`+c.message+`"}}`, args...)[0]
		wantLines(t, x, map[string][2]string{"evidence": {c.evidence, c.source}})
		wantParts(t, x.String(), c.overruled)
	}
}

func TestExplainSaysWhyALimitDoesNotApply(t *testing.T) {
	inFolderWith(t, map[string]string{
		"policy/p.rego": "package llmlimit.custom\n" + `limits contains {"name": "mine", "rpm": 1, "match": {"headers": {"x-env": "!prod"}}}`,
		"llmlimit.yaml": `limits:
- {name: fits, rpm: 1, match: {endpoint: chat, model: "!o3"}}
- {name: large, rpm: 1, match: {model: ["gpt-*", "!*mini"]}}
- {name: vectors, rpm: 1, match: {endpoint: embeddings, provider: groq}}`,
	})
	x := explanations(t, "{request: {model: gpt-5-mini, service_tier: flex, headers: {x-env: prod}}, expect: {status: 200}}", "-")[0]
	for value, source := range map[string]string{
		"fits: rpm 1": "name: fits",
		"not large: match.model excludes the call":                                                    "name: large",
		"not vectors: the call does not fit match.endpoint, and the call does not fit match.provider": "name: vectors",
		"not mine: match.headers.x-env excludes the call":                                             `"mine"`,
	} {
		wantLines(t, x, map[string][2]string{"limit": {value, source}})
	}
	if n := len(linesNamed(x, "limit")); n != 4 {
		t.Errorf("%d lines about limits", n)
	}
}

func TestACaseCanAskForAServiceTier(t *testing.T) {
	inFolderWith(t, map[string]string{"policy/p.rego": "package llmlimit.custom\n" + `deny := "No." if input.request.service_tier == "priority"`})
	x := explanations(t, "{request: {service_tier: priority}, expect: {status: 403}}", "-")[0]
	wantLines(t, x, map[string][2]string{"deny": {"No.", "service_tier"}})
}
