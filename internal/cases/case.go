// Package cases reads timelines of calls from YAML and JSON-lines files, and runs
// them through the real module on package host. docs/testing.md gives the format.
//
// It judges the filter only by what the module does, so it must not import plugin/internal/filter.
package cases

import (
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
)

// The bounds of a file, and of one case.
const (
	maxFileBytes = 16 << 20
	maxCalls     = 100_000
	maxTraffic   = 512 << 20 // the host keeps every body until the case ends
	maxTokens    = 10_000_000
	maxWait      = 366 * 24 * time.Hour
	maxDelay     = time.Hour
	maxWorkers   = 16
	maxRetries   = 20
	maxRetrying  = 2000 // each is polled at every event
)

// Position is a line of a file.
type Position = document.Position

// Case is a timeline, with the filter that it runs against.
type Case struct {
	Name string
	Position
	settings
	steps []*step
	// guarded asks for a second run, in which an error inside a 200 gets real headers.
	guarded *step
}

// settings are what a file can give once for all its cases.
type settings struct {
	// config is inline, or configFile names it. With neither, the project's applies.
	config                *document.Document
	configFile, policyDir string

	installs  []host.Install
	workers   int
	start     time.Time
	request   request
	upstream  []answer
	upstreams []ownAnswers
}

// step lets time pass, or makes calls, or only looks at the filter.
type step struct {
	Position
	wait time.Duration

	request *request
	// upstream answers the calls that go to none of upstreams.
	upstream  []answer
	upstreams []ownAnswers
	calls     int
	// Unless overlapping, each call starts when the one before has ended.
	overlapping bool
	every       time.Duration
	background  bool

	groups []group
	// afterwards holds the checks of metrics and the log.
	afterwards []hostCheck
}

// group is what is expected of a run of a step's calls.
type group struct {
	count  int
	checks []callCheck
}

func (s *step) expectsSomething() bool {
	for _, g := range s.groups {
		if len(g.checks) > 0 {
			return true
		}
	}
	return len(s.afterwards) > 0
}
