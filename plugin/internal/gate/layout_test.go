package gate

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, boardHeader{}, "16 bytes, 5f75574d", "979fdda6")
	statetest.Frozen(t, summary{}, "80 bytes, befbf489", "3d85de68")
	statetest.Frozen(t, nextStartTags{}, "16 bytes, 5f75574d", "91e6b512")
	statetest.Frozen(t, booked{}, "16 bytes, 5f75574d", "9f9d278c")
}
