package simulate

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/sdk"
)

const (
	maxGroups, maxRetries = 200, 100
	maxTokens             = 2_000_000
	// maxAtOnce bounds the prompt tokens of the calls that can start together, which are all in memory.
	maxAtOnce = 200_000_000
)

func (w *Workload) readCallers(n document.Node) {
	dialect := w.Provider.Dialect
	if len(w.Upstreams) > 0 {
		dialect = w.Upstreams[0].Dialect
	}
	a := apis[cmp.Or(dialect, provider.OpenAI)]
	var calls, atOnce float64
	n.List(func(n document.Node) {
		g := readGroup(n, &a, sdk.For(dialect))
		g.Name = cmp.Or(g.Name, g.SDK)
		if slices.ContainsFunc(w.Callers, func(other Group) bool { return other.Name == g.Name }) {
			n.Fail("two groups are called %q: give each a name of its own", g.Name)
		}
		w.Callers = append(w.Callers, g)
		calls += float64(g.Burst+g.Loops) + g.PerMinute*g.For.Minutes()
		atOnce += (float64(g.Burst+g.Loops) + g.PerMinute) * float64(g.Input.Most)
		switch {
		case len(w.Callers) > maxGroups:
			n.Fail("a workload can have at most %d groups", maxGroups)
		case calls > maxCalls:
			n.Fail("a workload can make at most %d calls", maxCalls)
		case atOnce > maxAtOnce:
			n.Fail("the bursts, the loops and a minute of arrivals can have at most %d input tokens in all", maxAtOnce)
		}
	})
}

func readGroup(n document.Node, a *api, defaultSDK string) Group {
	g := Group{SDK: defaultSDK}
	tokens := func(n document.Node) int64 { return n.Count(1, maxTokens) }
	n.Object(document.Fields{
		"name":     func(n document.Node) { g.Name = plainText(n) },
		"sdk":      g.readSDK,
		"version":  g.readVersion,
		"retries":  func(n document.Node) { g.Retries = new(int(n.Count(0, maxRetries))) },
		"timeout":  func(n document.Node) { g.Timeout = n.Duration(time.Millisecond, longestTime) },
		"give_up":  func(n document.Node) { g.GiveUp = n.Duration(time.Millisecond, longestTime) },
		"body":     func(n document.Node) { n.Entries(document.AnyText, g.readMember) },
		"fallback": func(n document.Node) { g.Fallback = n.Bool() },
		"key":      func(n document.Node) { n.List(func(n document.Node) { g.Keys = append(g.Keys, plainText(n)) }) },
		"team":     func(n document.Node) { g.Team = plainText(n) },
		"model":    func(n document.Node) { g.Model = plainText(n) },
		"headers": func(n document.Node) {
			n.Entries(document.AnyText, func(name string, n document.Node) { g.readHeader(name, n, a) })
		},
		"bypass":     func(n document.Node) { g.Bypass = n.Bool() },
		"start":      func(n document.Node) { g.Start = n.Duration(0, longestTime) },
		"for":        func(n document.Node) { g.For = n.Duration(0, longestTime) },
		"burst":      func(n document.Node) { g.Burst = int(n.Count(1, maxCalls)) },
		"per_minute": func(n document.Node) { g.PerMinute = float64(n.Count(1, maxCalls)) },
		"loops":      func(n document.Node) { g.Loops = int(n.Count(1, maxCalls)) },
		"think":      func(n document.Node) { g.Think = readTimes(n, longestTime) },
		"input":      func(n document.Node) { g.Input = readRange(n, tokens) },
		"output":     func(n document.Node) { g.Output = readRange(n, tokens) },
		"max_tokens": func(n document.Node) { g.MaxTokens = tokens(n) },
		"stream":     func(n document.Node) { g.Stream = readShare(n) },
		"malformed":  func(n document.Node) { g.Malformed = readShare(n) },
	})
	switch kinds := min(g.Burst, 1) + min(g.Loops, 1) + int(min(g.PerMinute, 1)); {
	case kinds != 1:
		n.Fail("a group needs exactly one of burst, per_minute and loops")
	case g.Burst == 0 && g.For == 0:
		n.Fail("per_minute and loops need a time, such as for: 5m")
	case g.Team != "" && len(g.Keys) > 0:
		n.Fail("a team has its own key, so give either team or key")
	case g.Team != "" && !document.IsWord(g.Team, "-_."):
		n.Fail("a team's name has only ASCII letters, digits and any of -_.")
	case g.Loops == 0 && g.Think.Most > 0:
		n.Fail("think applies only to loops")
	}
	return g
}

func (g *Group) readSDK(n document.Node) {
	found := document.Scalar(n, "the name of an SDK", sdk.Find)
	g.SDK = found.Name
	if usual, _ := sdk.Find(found.Name); found != usual {
		g.Version = cmp.Or(g.Version, found.Version.String())
	}
}

func (g *Group) readVersion(n document.Node) {
	g.Version = n.Text(document.AnyText)
	if _, err := sdk.ParseVersion(g.Version); err != nil {
		n.Fail("it %v", err)
	}
}

func (g *Group) readMember(name string, n document.Node) {
	if slices.Contains([]string{"model", "stream", "max_tokens", "messages", "contents"}, strings.ToLower(name)) {
		n.Fail("the simulation sets this member itself")
	}
	if g.Body == nil {
		g.Body = map[string]string{}
	}
	g.Body[name] = plainText(n)
}

func (g *Group) readHeader(name string, n document.Node, a *api) {
	name = strings.ToLower(name)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		n.Fail("this is not a valid name for a header")
	case name == a.credentialHeader:
		n.Fail("name the credential with key, beside headers")
	case slices.Contains([]string{"host", "content-type", "content-length", "content-encoding", "transfer-encoding"}, name):
		n.Fail("the simulation sets this header itself")
	}
	g.Headers = append(g.Headers, [2]string{name, plainText(n)})
}

// readShare also takes true for all and false for none.
func readShare(n document.Node) float64 {
	switch {
	case strings.ContainsFunc(n.Text(document.AnyText), unicode.IsDigit):
		return n.Ratio(0, 1)
	case n.Bool():
		return 1
	}
	return 0
}

// plainText reads text that can go into a header, a table or a picture.
func plainText(n document.Node) string {
	const longest = 1000
	text := n.Text(document.AnyText)
	if text == "" || len(text) > longest || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		n.Fail("expected one line of text, of 1 to %d bytes", longest)
	}
	return text
}
