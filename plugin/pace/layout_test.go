package pace

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, account{}, "32 bytes, cc3e0bb5")
	statetest.Frozen(t, expected{}, "32 bytes, 23bb9efe")
	statetest.Frozen(t, pool{}, "384 bytes, 50250ca2")
}
