package sdk

import (
	"context"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
)

// Conversation is a series of calls with OpenAI's Go SDK, at its default retries.
type Conversation struct {
	Key, Model string
	// Stored uses the Responses API and previous_response_id. Otherwise each chat call repeats all that has been said.
	Stored bool
	// Header goes with every call.
	Header map[string]string

	previous string
	history  []openai.ChatCompletionMessageParamUnion
}

// Say takes a turn through the proxy at url.
func (c *Conversation) Say(ctx context.Context, url, text string) Outcome {
	options := []option.RequestOption{option.WithBaseURL(url + "/v1"), option.WithAPIKey(c.Key)}
	for name, value := range c.Header {
		options = append(options, option.WithHeader(name, value))
	}
	if c.Stored {
		return outcomeOf(c.respond(ctx, options, text))
	}
	return outcomeOf(c.chat(ctx, options, text))
}

func (c *Conversation) respond(ctx context.Context, options []option.RequestOption, text string) (string, error) {
	params := responses.ResponseNewParams{Model: c.Model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(text)}}
	if c.previous != "" {
		params.PreviousResponseID = openai.String(c.previous)
	}
	service := responses.NewResponseService(options...)
	answer, err := service.New(ctx, params)
	if err != nil {
		return "", err
	}
	c.previous = answer.ID
	return answer.OutputText(), nil
}

func (c *Conversation) chat(ctx context.Context, options []option.RequestOption, text string) (string, error) {
	c.history = append(c.history, openai.UserMessage(text))
	service := openai.NewChatCompletionService(options...)
	answer, err := service.New(ctx, openai.ChatCompletionNewParams{Model: c.Model, Messages: c.history})
	if err != nil {
		return "", err
	}
	said := answer.Choices[0].Message.Content
	c.history = append(c.history, openai.AssistantMessage(said))
	return said, nil
}
