package pool

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, record{}, "368 bytes, 6555e7c9", "6b4e9771")
}
