// Package pace makes calls wait that the provider is about to refuse.
//
// For example, 100 calls leave at once for an account that accepts 10 a second. Each opens a
// [Permit], and passes, as nothing is known yet. Several refusals in a row start pacing. The
// refused callers get appointments, and their retries are held so that 10 a second go out.
// Now and then one goes early, as a probe. If the probes are accepted, the rest are released.
//
// A wait is a prediction, so the package acts only on refusals that it has seen, keeps testing
// the prediction, and steps aside where waiting cannot help. Each file answers one question:
//
//	history   Are the latest refusals a limit, or chance?
//	estimate  How fast does the provider accept calls?
//	probes    Which calls go early, to test that?
//	backlog   Will the waiting calls ever be served?
//	spacing   How can a burst with no retries find the limit with few failures?
//	retries   Which calls are coming back, and when may they go?
//	patience  How long do callers of each kind wait?
//
// It never touches a stream or the host, and must not import filter or abi.
package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// memory is how long an idle account is remembered.
const memory = 5 * time.Minute

// Amounts is what a call takes of each of a provider's meters.
type Amounts [wire.NumMeters]int64

// Pacer is one worker's access to what is known of all accounts.
type Pacer struct {
	space   *state.Space
	maxHold time.Duration

	accounts, capacities, retries, patience *state.Table
}

// New returns a pacer that holds calls for up to maxHold.
func New(space *state.Space, maxHold time.Duration) *Pacer {
	return &Pacer{
		space:      space,
		maxHold:    maxHold,
		accounts:   space.Table("paced-accounts", 4096, 32768),
		capacities: space.Table("paced-pools", 2048, 8192),
		retries:    space.Table("expected-retries", 4096, 32768),
		patience:   space.Table("patience", 1024, 4096),
	}
}

// account is what is known of one key, host and model.
type account struct {
	// capacity is the ID of its organisation's capacity, which the provider named at namedAt.
	// If it is zero, the account has a capacity to itself.
	capacity state.ID
	namedAt  time.Duration
	// retriesUntil is when the last record of an expected retry expires.
	retriesUntil time.Duration
}
