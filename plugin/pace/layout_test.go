package pace

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, account{}, "32 bytes, cc3e0bb5")
	statetest.Frozen(t, expected{}, "32 bytes, 23bb9efe")
	statetest.Frozen(t, patience{}, "24 bytes, 348e09cc")
	statetest.Frozen(t, pool{}, "352 bytes, 65f2aa16")
}
