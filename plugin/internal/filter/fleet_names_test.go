package filter_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// Redis keeps a month's spend under these names. If a release changed one, every budget would start again.
func TestTheFleetsCounterNamesAreFrozen(t *testing.T) {
	for limit, want := range map[string][]string{
		`"rpm": 600`: {
			"llmlimit_day_d55cefa1cb3e51fbb5f6f7a1c596038f-20454-0-g2000000_1767225600",
			"llmlimit_day_d55cefa1cb3e51fbb5f6f7a1c596038f-20454-0-r2000000_1767225600",
			"llmlimit_day_d55cefa1cb3e51fbb5f6f7a1c596038f-20454-0-t2000000_1767225600",
			"llmlimit_minute_d55cefa1cb3e51fbb5f6f7a1c596038f-20454-0-b0_1767225600",
		},
		`"budget": {"month": 100}`: {
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-g1000000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-g1000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-g1_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-r1000000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-r1000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-r1_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-s1000000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-s1000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-s1_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-t1000000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-t1000_1766016000",
			"llmlimit_year_1cee6754a4d14cf8800bb431548807b6-56-0-t1_1766016000",
		},
	} {
		service := &host.RateLimitService{Latency: time.Millisecond}
		h := start(t, host.Config{Plugin: fleetWith(limit), RateLimitService: service})
		h.Advance(time.Second)
		h.Do(fromTeam("search"), aCent)
		h.Advance(15 * time.Second)
		counters := service.Counters(h.Now())
		for _, name := range want {
			if _, found := counters[name]; !found {
				t.Errorf("%s: %s is not among %v", limit, name, counters)
			}
		}
	}
}
