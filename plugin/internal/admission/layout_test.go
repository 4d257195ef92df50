package admission

import (
	"testing"

	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, receiptHeader{}, "128 bytes, ff837cd3", "39791902")
	statetest.Frozen(t, limit.Charge{}, "104 bytes, aeb5c027", "a7c05810")
}
