package pooled

import (
	"context"
	"time"

	"github.com/llmlimit/llmlimit/internal/provider"
)

const firstTierRPM = 600

// NearlyEmpty is a start from which a short run shows the steady state.
const NearlyEmpty = 0.98

// Spill offers 150% of what the first tier's one account allows. The second tier has two, with no limits.
type Spill struct {
	simulated
	spent float64
}

// SpillFigures are a Spill's.
type SpillFigures struct {
	Figures
	// Used is the share that the first tier served of what it could have.
	Used float64
}

// NewSpill opens the run's accounts. spent is the share of the first tier's minute that is used at the start.
func NewSpill(spent float64) (*Spill, error) {
	s, err := openSimulated(provider.Config{Limits: provider.Limits{RPM: firstTierRPM}, Spent: spent})
	if err != nil {
		return nil, err
	}
	s.Accounts[0].RPM, s.Accounts[1].Tier, s.Accounts[2].Tier = firstTierRPM, 2, 2
	return &Spill{s, spent}, nil
}

// Play makes the calls through a gateway.
func (s *Spill) Play(ctx context.Context, url string, duration time.Duration) SpillFigures {
	f, _ := s.steadily(ctx, url, firstTierRPM*3/2/60, duration)
	first := s.providers[0].Stats(time.Now())
	room := firstTierRPM * (1 - s.spent + duration.Minutes())
	return SpillFigures{f, float64(first.Received-first.Refused) / room}
}
