package monitor

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, refusalNote{}, "16 bytes, 5f75574d", "e437a1e8")
	statetest.Frozen(t, accountNote{}, "344 bytes, a76b6f21", "736c0abe")
}
