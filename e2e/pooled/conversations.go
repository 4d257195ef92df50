package pooled

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const (
	conversations, turns, atOnce = 200, 5, 8
	// openingTokens is over the 1,024 from which providers cache a prompt.
	openingTokens = 1200
)

// Conversations is 200 conversations of five turns at three equal accounts. Each turn goes through the next replica.
type Conversations struct {
	Accounts
	// Header, if set, gives the headers of a conversation's calls.
	Header   func(conversation int) map[string]string
	stored   bool
	memories []*memory
}

// ConversationFigures are those of Conversations. A failed call ends its conversation, so Failed counts the lost ones.
type ConversationFigures struct {
	Figures
	// Hits is the share of the cache hits that one account would give: one for each turn but the first.
	Hits float64
	// Least is the share of the calls that the least used account served.
	Least float64
}

// NewConversations opens the run's accounts. stored is as in sdk.Conversation.
func NewConversations(stored bool) (c *Conversations, err error) {
	c = &Conversations{stored: stored, memories: []*memory{newMemory(), newMemory(), newMemory()}}
	c.Accounts, err = openAccounts(c.memories[0], c.memories[1], c.memories[2])
	return c, err
}

// Play holds the conversations through a gateway's replicas.
func (c *Conversations) Play(ctx context.Context, replicas ...string) ConversationFigures {
	var (
		f       = ConversationFigures{Least: 1}
		mu      sync.Mutex
		talking errgroup.Group
	)
	talking.SetLimit(atOnce)
	for i := range conversations {
		talking.Go(func() error {
			outcomes := c.converse(ctx, i, replicas)
			mu.Lock()
			defer mu.Unlock()
			for _, o := range outcomes {
				f.count(o)
			}
			return nil
		})
	}
	_ = talking.Wait() // none returns an error
	hits := 0
	for _, m := range c.memories {
		m.mu.Lock()
		hits, f.Refused, f.Least = hits+m.hits, f.Refused+m.refused, min(f.Least, float64(m.served)/float64(f.Calls))
		m.mu.Unlock()
	}
	f.Hits = float64(hits) / (conversations * (turns - 1))
	return f
}

func (c *Conversations) converse(ctx context.Context, number int, replicas []string) (outcomes []sdk.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conversation := sdk.Conversation{Key: rig.TeamKey, Model: Model, Stored: c.stored}
	if c.Header != nil {
		conversation.Header = c.Header(number)
	}
	text := fmt.Sprintf("Document %d. %s", number, provider.Prompt(openingTokens))
	for turn := range turns {
		o := conversation.Say(ctx, replicas[(number+turn)%len(replicas)], text)
		outcomes, text = append(outcomes, o), "Go on."
		if o.Error != "" {
			break
		}
	}
	return outcomes
}
