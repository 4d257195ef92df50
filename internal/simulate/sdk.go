package simulate

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/sdk"
)

// model is how one client library retries. It shares nothing with the filter's table
// of the same libraries, so a mistake in either shows as a missed goal.
type model struct {
	// retries and timeout are the defaults.
	retries int
	timeout time.Duration
	// wait returns the time to the next try, and false if there is to be none.
	wait func(c *client, f *failure) (time.Duration, bool)
	// caps are in order of version. With none, any wait is obeyed.
	caps []waitCap
}

type version = sdk.Version

// waitCap is the longest wait that versions from one on obey, and what they do past it.
type waitCap struct {
	from    version
	longest time.Duration
	past    reaction
}

type reaction int

const (
	ignore reaction = iota
	clamp
	giveUp
)

const (
	shortOfSixty = time.Minute - 1
	unbounded    = time.Duration(math.MaxInt64)
)

var (
	upToMinute  = waitCap{longest: time.Minute}
	belowMinute = waitCap{longest: shortOfSixty}
)

func uncapped(from version) waitCap { return waitCap{from: from, longest: unbounded} }

// models has one for each SDK of the catalogue.
var models = map[string]model{
	"openai-python":    stainless(upToMinute, waitCap{version{2, 52}, 2 * time.Minute, giveUp}),
	"anthropic-python": stainless(upToMinute, uncapped(version{1, 6})),
	"groq-python":      stainless(upToMinute),
	"openai-node":      stainless(belowMinute, uncapped(version{6, 26}), waitCap{version{7, 5}, time.Minute, ignore}),
	"anthropic-node":   stainless(belowMinute, uncapped(version{0, 79})),
	"groq-node":        stainless(belowMinute, uncapped(version{1, 1, 1})),
	"openai-go": stainless(belowMinute, uncapped(version{3, 25}),
		waitCap{version{3, 53}, 8 * time.Second, clamp}, waitCap{version{3, 67}, 2 * time.Minute, giveUp}),
	"anthropic-go":     stainless(belowMinute, uncapped(version{1, 27})),
	"openai-java":      stainless(upToMinute, uncapped(version{4, 25})),
	"anthropic-java":   stainless(upToMinute, uncapped(version{2, 16})),
	"openai-ruby":      stainless(uncapped(version{}), waitCap{version{0, 79}, 8 * time.Second, clamp}),
	"openai-agents":    stainless(upToMinute),
	"together-python":  stainless(upToMinute),
	"fireworks-python": stainless(upToMinute),
	"cerebras-python":  stainless(upToMinute),

	"boto3":          aws(version{1, 44}),
	"aws-node":       aws(version{3, 1166}),
	"aws-go":         aws(version{1, 48}),
	"google-genai":   {wait: googleWait},
	"mistralai":      {wait: mistralWait},
	"mistral-python": {wait: mistralWait},
	"vercel-ai":      {retries: 2, wait: vercelWait},
	"langchain-js":   {retries: 6, wait: langChainWait},
	"claude-code":    {retries: 10, wait: claudeCodeWait},
	"xai":            {retries: 4, wait: xaiWait},

	"curl":              {wait: plainWait},
	"dashscope":         {wait: plainWait},
	"ollama-python":     {wait: plainWait},
	"openrouter-python": {wait: plainWait},
	"mistral-node":      {wait: plainWait, caps: []waitCap{{longest: time.Minute, past: clamp}}},
	"cohere-python":     {retries: 2, wait: plainWait, caps: []waitCap{upToMinute}},
	"litellm":           {retries: 2, wait: plainWait, caps: []waitCap{upToMinute}},
	"openai-dotnet":     {retries: 3, wait: plainWait},
	"azure-go":          {retries: 3, wait: plainWait, caps: []waitCap{{longest: time.Minute, past: giveUp}}},
	"azure-node":        {retries: 3, wait: statedWait},
	"azure-python":      {retries: 3, wait: statedWait},
	"codex":             {retries: 5, wait: statedWait},
}

func stainless(caps ...waitCap) model {
	return model{retries: 2, timeout: 10 * time.Minute, wait: stainlessWait, caps: caps}
}

// aws obeys a hint from the given version on.
func aws(from version) model {
	return model{retries: 2, timeout: time.Minute, wait: awsWait, caps: []waitCap{{}, {from: from, longest: 5 * time.Second}}}
}

// client is an SDK as one group has set it up.
type client struct {
	sdk.SDK
	model
}

func newClient(g *Group) (*client, error) {
	name := strings.TrimSpace(g.SDK + " " + g.Version)
	found, err := sdk.Find(name)
	if err != nil {
		return nil, fmt.Errorf("%q %w", name, err)
	}
	c := &client{found, models[found.Name]}
	c.timeout = cmp.Or(g.Timeout, c.timeout)
	switch {
	case g.Retries != nil:
		c.retries = *g.Retries
	case c.IsLegacyBoto():
		c.retries = 4
	}
	return c, nil
}

// next returns the time to the next try, and false if the call has failed for good.
func (c *client) next(f *failure) (time.Duration, bool) {
	if f.try >= c.retries {
		return 0, false
	}
	return c.wait(c, f)
}

func (c *client) waitCap() waitCap {
	found := uncapped(version{})
	for _, next := range c.caps {
		if !c.Version.Before(next.from) {
			found = next
		}
	}
	return found
}
