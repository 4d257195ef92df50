package pace

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, account{}, "32 bytes, 2e44d597", "086a9bb2")
	statetest.Frozen(t, expected{}, "32 bytes, 043eed7c", "6c503bfe")
	statetest.Frozen(t, patience{}, "24 bytes, f657dbc6", "790e5535")
	statetest.Frozen(t, capacity{}, "384 bytes, 60f920f4", "e3aa4580")
}
