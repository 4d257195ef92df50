package filter_test

import (
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

func TestAnErrorsLimitHeadersCountItsRefund(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","rpm":10,"tpm":5000}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for key, c := range map[string]struct {
			status   int
			requests string
		}{"refused": {429, "10"}, "failed": {500, "10"}, "malformed": {400, "9"}} {
			expect(t, h.Do(chat(key), always(failure(c.status, `{}`))), c.status,
				"x-ratelimit-remaining-requests", c.requests, "x-ratelimit-remaining-tokens", "5000")
		}
	})
}
