package fleet

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, lease{}, "400 bytes, b5cd9be4", "8ce03725")
	statetest.Frozen(t, notice{}, "2 bytes, 2634fe6a", "d9ffa587")
}
