package limit

import (
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, recordHeader{}, "8 bytes, 11769082", "27227f75")
	statetest.Frozen(t, cell{}, "32 bytes, 0b5a86ea", "d6ce6153")
	statetest.Frozen(t, holder{}, "16 bytes, 18ea2205", "4483d70b")
	statetest.Frozen(t, epochSum{}, "24 bytes, 5b9d9a78", "2afbc3e4")
	statetest.Frozen(t, timing{}, "24 bytes, f657dbc6", "06725763")
	statetest.Frozen(t, history{}, "184 bytes, 45974804", "302c43cc")
	var a record
	for unit := range policy.UnitMoney + 1 {
		a.open(keyOf(&policy.Meter{Unit: unit, Window: time.Second}))
		const units = "requests tokens input-tokens output-tokens images audio-seconds pages money"
		if key := a.cells[unit].key; key != 1000<<8|int64(unit) || unit.String() != strings.Fields(units)[unit] {
			t.Errorf("%v is now stored under %#x", unit, key)
		}
	}
}
