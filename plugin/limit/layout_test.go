package limit

import (
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

func TestStoredRecordsAreFrozen(t *testing.T) {
	statetest.Frozen(t, accountHeader{}, "8 bytes, 30f32a03")
	statetest.Frozen(t, cell{}, "32 bytes, aee61f48")
	statetest.Frozen(t, holder{}, "16 bytes, 7f28831f")
	statetest.Frozen(t, epochSum{}, "24 bytes, ae72c765")
	statetest.Frozen(t, timing{}, "24 bytes, 960c549b")
	statetest.Frozen(t, history{}, "184 bytes, e7b2f228")
	var a account
	for unit := range policy.UnitMoney + 1 {
		a.bucket(&policy.Meter{Unit: unit, Window: time.Second})
		const units = "requests tokens input-tokens output-tokens images audio-seconds pages money"
		if key := a.cells[unit].key; key != 1000<<8|int64(unit) || unit.String() != strings.Fields(units)[unit] {
			t.Errorf("%v is now stored under %#x", unit, key)
		}
	}
}
