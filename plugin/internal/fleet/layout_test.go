package fleet

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, lease{}, "400 bytes, b5cd9be4", "0f3d8496")
	statetest.Frozen(t, handoverFlags{}, "2 bytes, 2634fe6a", "609ae328")
}
