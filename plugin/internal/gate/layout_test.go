package gate

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, boardHeader{}, "16 bytes, 5f75574d", "979fdda6")
	statetest.Frozen(t, summary{}, "88 bytes, 58438fb9", "6b5c47bb")
	statetest.Frozen(t, nextStartTags{}, "16 bytes, 5f75574d", "91e6b512")
	statetest.Frozen(t, booked{}, "16 bytes, 5f75574d", "9f9d278c")
}
