package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const tokensPerWindow = 200_000

var cachedPrompt = provider.Prompt(90_000)

func eventStream(events ...string) canned {
	return canned{http.StatusOK, rig.Header{"content-type": "text/event-stream"}, strings.Join(events, "\n\n") + "\n\n"}
}

// claudeStream is a streamed answer with the given usage.
func claudeStream(input, cached, output int) canned {
	event := func(kind, members string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}", kind, kind, members)
	}
	return eventStream(
		event("message_start", fmt.Sprintf(`,"message":{"id":"m","type":"message","role":"assistant","model":"claude","content":[],`+
			`"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":1}}`, input, cached)),
		event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`),
		event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"Done."}`),
		event("content_block_stop", `,"index":0`),
		event("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}`, output)),
		event("message_stop", ""),
	)
}

var longAnswer = canned{http.StatusOK, nil, `{"choices":[{"message":{"role":"assistant","content":"Done."}}],` +
	`"usage":{"prompt_tokens":10,"completion_tokens":8000,"total_tokens":8010}}`}

func TestTwentyWarmAgentsAreNotRefused(t *testing.T) {
	const agents, rounds = 20, 2
	for _, target := range rig.InEnvoy() {
		t.Run(target.String(), func(t *testing.T) {
			// No answer of a round leaves until all of its calls are in flight.
			var arrived, retries atomic.Int64
			upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !drain(r) {
					return
				}
				if r.Header.Get("x-stainless-retry-count") != "0" {
					retries.Add(1)
				}
				n := arrived.Add(1)
				roundEnds := 1 + (n+agents-2)/agents*agents
				if !rig.Await(func() bool { return arrived.Load() >= roundEnds }) {
					t.Errorf("only %d calls arrived of %d", arrived.Load(), roundEnds)
				}
				claudeStream(500, 90_000, 500).ServeHTTP(w, r)
			})
			p := rig.Start(t, rig.Setup{Target: target, Config: `{"limits":[{"name":"team","tpm":"200k"}]}`, Upstream: upstream})
			for round := range 1 + rounds { // the first is one call, which warms the cache
				calls := make([]sdk.Call, min(1+round*agents, agents))
				for i := range calls {
					calls[i] = sdk.Call{
						SDK: []sdk.Name{sdk.GoAnthropic, sdk.PythonAnthropic, sdk.NodeAnthropic}[round],
						URL: p.URL, Key: "sk-agents", Model: "claude-sonnet-4-5", Prompt: cachedPrompt, MaxTokens: 32_000, Stream: true,
					}
				}
				outcomes, err := sdk.Run(t.Context(), calls, nil)
				if err != nil {
					t.Fatal(err)
				}
				for _, outcome := range outcomes {
					if outcome.Text != "Done." {
						t.Fatalf("round %d: %+v", round, outcome)
					}
				}
			}
			if arrived.Load() != 1+rounds*agents || retries.Load() != 0 {
				t.Errorf("%d calls arrived, %d of them on a retry", arrived.Load(), retries.Load())
			}
		})
	}
}

// greedy is a kind of caller that makes twenty calls at once for as long as it can.
type greedy struct {
	// tokens is what the provider really uses for each call.
	tokens int64
	answer canned
	call   func(context.Context, caller) error
}

// caller is one of a kind's twenty.
type caller struct {
	url, team string
	// serial differs for each call.
	serial int64
}

func (c caller) options(more ...openaioption.RequestOption) []openaioption.RequestOption {
	return append([]openaioption.RequestOption{
		openaioption.WithBaseURL(c.url + "/v1"), openaioption.WithAPIKey("sk-test"), openaioption.WithHeader("x-team", c.team),
	}, more...)
}

func (c caller) chat(ctx context.Context, more ...openaioption.RequestOption) error {
	service := openai.NewChatCompletionService(c.options(more...)...)
	_, err := service.New(ctx, openai.ChatCompletionNewParams{
		Model: "gpt-4o", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Go on.")},
	})
	return err
}

func (c caller) respond(ctx context.Context, params responses.ResponseNewParams) error {
	service := responses.NewResponseService(c.options()...)
	params.Model, params.Input.OfString = "gpt-4o", openai.String("Go on.")
	_, err := service.New(ctx, params)
	return err
}

func cachedAgent(ctx context.Context, c caller) error {
	client := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(c.url),
		anthropicoption.WithAPIKey("sk-test"), anthropicoption.WithHeader("x-team", c.team))
	stream := client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: "claude-sonnet-4-5", MaxTokens: 32_000,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(cachedPrompt))},
	})
	defer stream.Close()
	for stream.Next() {
		continue
	}
	return stream.Err()
}

var upTo8000 = openaioption.WithJSONSet("max_tokens", 8000)

// greedyKinds is by the team under which each calls.
var greedyKinds = map[string]greedy{
	"cached-agent":  {15_000, claudeStream(12_000, 78_000, 3000), cachedAgent},
	"long-answers":  {8010, longAnswer, func(ctx context.Context, c caller) error { return c.chat(ctx, upTo8000) }},
	"no-max-tokens": {8010, longAnswer, func(ctx context.Context, c caller) error { return c.chat(ctx) }},
	"stored-conversation": {
		100_000, canned{http.StatusOK, nil, `{"status":"completed","usage":{"input_tokens":99900,"output_tokens":100,"total_tokens":100000}}`},
		func(ctx context.Context, c caller) error {
			return c.respond(ctx, responses.ResponseNewParams{PreviousResponseID: openai.String("resp_1")})
		},
	},
	"background": {
		8010, canned{http.StatusOK, nil, `{"id":"resp_1","object":"response","status":"queued","background":true,"output":[],"usage":null}`},
		func(ctx context.Context, c caller) error {
			return c.respond(ctx, responses.ResponseNewParams{Background: openai.Bool(true), MaxOutputTokens: openai.Int(8000)})
		},
	},
	"unseen-reasoning": {
		8010, eventStream(`data: {"choices":[{"index":0,"delta":{},"finish_reason":"length"}]}`, "data: [DONE]"),
		func(ctx context.Context, c caller) error {
			service := openai.NewChatCompletionService(c.options()...)
			stream := service.NewStreaming(ctx, openai.ChatCompletionNewParams{
				Model: "gpt-5", ReasoningEffort: "high", MaxCompletionTokens: openai.Int(8000),
				Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Solve it.")},
			})
			defer stream.Close()
			for stream.Next() {
				continue
			}
			return stream.Err()
		},
	},
	"native-api": {
		3150, canned{http.StatusOK, nil, `{"model":"llama3.2","message":{"role":"assistant","content":"Done."},"done":true,"prompt_eval_count":2900,"eval_count":250}`},
		func(ctx context.Context, c caller) error {
			return c.chat(ctx, openaioption.WithJSONSet("stream", false),
				openaioption.WithMiddleware(func(r *http.Request, next openaioption.MiddlewareNext) (*http.Response, error) {
					r.URL.Path = "/api/chat"
					return next(r)
				}))
		},
	},
	"letter-case": {8010, longAnswer, func(ctx context.Context, c caller) error {
		capitals := c.serial % int64(len(c.team))
		c.team = strings.ToUpper(c.team[:capitals]) + c.team[capitals:]
		return c.chat(ctx, upTo8000)
	}},
	"two-models": {8010, longAnswer, func(ctx context.Context, c caller) error {
		return c.chat(ctx, openaioption.WithRequestBody("application/json",
			fmt.Appendf(nil, `{"model":"gpt-4o","max_tokens":8000,"messages":[{"role":"user","content":"Go on."}],"Model":"m%d"}`, c.serial)))
	}},
}

// The callers run for ten windows: of a minute with LLMLIMIT_LONG, and otherwise of three seconds.
func TestGreedyCallersGetTheBucketAndItsRefill(t *testing.T) {
	const callers, windows = 20, 10
	window := 3 * time.Second
	if os.Getenv("LLMLIMIT_LONG") != "" {
		window = time.Minute
	}
	used := map[string]*atomic.Int64{}
	for team := range greedyKinds {
		used[team] = new(atomic.Int64)
	}
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			team := strings.ToLower(r.Header.Get("x-team"))
			used[team].Add(greedyKinds[team].tokens)
			time.Sleep(window / 10)
			greedyKinds[team].answer.ServeHTTP(w, r)
		}
	})
	targets := rig.InEnvoy(rig.Flag)
	p := rig.Start(t, rig.Setup{Target: targets[len(targets)-1], Upstream: upstream, Config: fmt.Sprintf(
		`{"tenant":"header:x-team","limits":[{"name":"team","per":["tenant","model"],"meters":[{"unit":"tokens","limit":%d,"window":%q}]}]}`,
		tokensPerWindow, window)})

	start := time.Now()
	ctx, stop := context.WithTimeout(t.Context(), windows*window)
	defer stop()
	var serial atomic.Int64
	var group sync.WaitGroup
	for team, kind := range greedyKinds {
		for range callers {
			group.Go(func() {
				for ctx.Err() == nil {
					if kind.call(ctx, caller{p.URL, team, serial.Add(1)}) != nil && ctx.Err() == nil {
						time.Sleep(window / 20)
					}
				}
			})
		}
	}
	<-ctx.Done()
	allowed := tokensPerWindow * (1 + float64(time.Since(start))/float64(window))
	group.Wait()
	for team := range greedyKinds {
		percent := 100 * float64(used[team].Load()) / allowed
		t.Logf("%s got %.1f%%", team, percent)
		if percent > 105 || percent < 75 {
			t.Errorf("%s got %.1f%% of the bucket and its refill, want 75%% to 105%%", team, percent)
		}
	}
}
