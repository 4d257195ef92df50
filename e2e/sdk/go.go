package sdk

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
)

var goSDKs = map[Name]func(context.Context, Call) (text string, err error){
	GoOpenAI:    callOpenAI,
	GoAnthropic: callAnthropic,
}

// runGo is the Go driver, which runs in this process.
func runGo(ctx context.Context, calls []Call, onStart func()) ([]Outcome, error) {
	for _, c := range calls {
		if goSDKs[c.SDK] == nil {
			return nil, fmt.Errorf("%q is not a Go SDK", c.SDK)
		}
	}
	outcomes := make([]Outcome, len(calls))
	onStart()
	start := time.Now()
	var group sync.WaitGroup
	for i, c := range calls {
		group.Go(func() {
			time.Sleep(time.Duration(c.At*float64(time.Second)) - time.Since(start))
			outcomes[i] = outcomeOf(goSDKs[c.SDK](ctx, c))
			outcomes[i].Ended = time.Since(start).Seconds()
		})
	}
	group.Wait()
	return outcomes, nil
}

func outcomeOf(text string, err error) Outcome {
	if err == nil {
		return Outcome{Text: text}
	}
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return Outcome{Error: "openai.Error", Status: e.StatusCode, Message: e.RawJSON()}
	}
	if e, ok := errors.AsType[*anthropic.Error](err); ok {
		return Outcome{Error: "anthropic.Error", Status: e.StatusCode, Message: e.RawJSON()}
	}
	return Outcome{Error: fmt.Sprintf("%T", err), Message: err.Error()}
}

func callOpenAI(ctx context.Context, c Call) (text string, err error) {
	// A service, unlike a client, reads nothing from the environment.
	chat := openai.NewChatCompletionService(openaioption.WithBaseURL(c.URL+"/v1"), openaioption.WithAPIKey(c.Key))
	if c.NoRetries {
		chat.Options = append(chat.Options, openaioption.WithMaxRetries(0))
	}
	for name, value := range c.Members {
		chat.Options = append(chat.Options, openaioption.WithJSONSet(name, value))
	}
	params := openai.ChatCompletionNewParams{
		Model: c.Model, MaxCompletionTokens: openai.Int(c.MaxTokens),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(c.Prompt)},
	}
	if !c.Stream {
		answer, err := chat.New(ctx, params)
		if err != nil {
			return "", err
		}
		return answer.Choices[0].Message.Content, nil
	}
	stream := chat.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		for _, choice := range stream.Current().Choices {
			text += choice.Delta.Content
		}
	}
	return text, stream.Err()
}

func callAnthropic(ctx context.Context, c Call) (text string, err error) {
	client := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(c.URL), anthropicoption.WithAPIKey(c.Key))
	if c.NoRetries {
		client.Messages.Options = append(client.Messages.Options, anthropicoption.WithMaxRetries(0))
	}
	for name, value := range c.Members {
		client.Messages.Options = append(client.Messages.Options, anthropicoption.WithJSONSet(name, value))
	}
	params := anthropic.MessageNewParams{
		Model: c.Model, MaxTokens: c.MaxTokens,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(c.Prompt))},
	}
	if !c.Stream {
		answer, err := client.Messages.New(ctx, params)
		if err != nil {
			return "", err
		}
		return answer.Content[0].Text, nil
	}
	stream := client.Messages.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		text += stream.Current().Delta.Text
	}
	return text, stream.Err()
}
