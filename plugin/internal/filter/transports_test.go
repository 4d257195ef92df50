package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

// BenchmarkTransports sends the same prompt in each way. The times include the test host's own work.
func BenchmarkTransports(b *testing.B) {
	for _, words := range []int{200, 40_000} {
		config := limits(`{"name":"l","tps":1e12,"rps":1e12}`)
		for name, c := range map[string]struct {
			request host.Request
			answer  host.Response
		}{
			"http": {post(chatURL, "k", prompt("m", words, "")), usage(words, 10)},
			"grpc": {xaiChat("m", words), xaiAnswer(words, 10)},
		} {
			b.Run(fmt.Sprint(words, "-words/", name), func(b *testing.B) {
				h := start(b, config)
				for b.Loop() {
					h.Do(c.request, always(c.answer))
				}
				same(b, "tokens", tokensOf(h, "m"), b.N*(words+10))
			})
		}
		b.Run(fmt.Sprint(words, "-words/socket"), func(b *testing.B) {
			h := start(b, config)
			s, turn := dial(h, responsesSocket), frames(true, strings.Replace(create("m", ""), "Hello", strings.Repeat("word ", words), 1))
			s.Client.Forgets, s.Server.Forgets = true, true
			for i := 0; b.Loop(); i++ {
				s.Client.SendBytes(turn)
				say(h, s.Server, created(fmt.Sprint(i), ""), completed(fmt.Sprint(i), "", words, 10))
			}
			same(b, "tokens", tokensOf(h, "m"), b.N*(words+10))
		})
	}
}
