package fleet

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/ratelimit"
)

// The imitation service reads and writes with protobuf's own library.
func TestCountersRoundTrip(t *testing.T) {
	random, now := rand.New(rand.NewPCG(3, 4)), time.Unix(1_800_000_123, 0)
	var service ratelimit.Service
	counts := map[string]int64{}
	for range 300 {
		var r request
		var want []reading
		r.reset()
		for range 1 + random.IntN(40) {
			s, name := []window{second, minute, day, year}[random.IntN(4)], strings.Repeat("n", random.IntN(94))+strconv.Itoa(random.IntN(3))
			hits := random.Int64N(1<<random.IntN(32)) * random.Int64N(2)
			r.add(s, []byte(name), hits)
			counts[s.key+name] += hits
			count := min(counts[s.key+name], ratelimit.Limit)
			want = append(want, reading{count, true, count == ratelimit.Limit, s.length - time.Duration(now.UnixNano())%s.length})
		}
		answer, err := service.Answer(now, r.finish())
		if err != nil {
			t.Fatal(err)
		}
		got, ok := parseReadings(nil, answer)
		if !ok || len(got) != len(want) {
			t.Fatalf("%d readings, ok %v; want %d", len(got), ok, len(want))
		}
		for i := range got {
			if got[i] != want[i] {
				t.Fatalf("reading %d is %+v, want %+v", i, got[i], want[i])
			}
		}
		for cut := range min(len(answer), 60) {
			if _, ok := parseReadings(nil, answer[:cut]); ok {
				t.Fatalf("an answer cut at %d was accepted", cut)
			}
		}
	}
}

func framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// FuzzAnswer also checks that a field from a later version of the protocol changes nothing.
func FuzzAnswer(f *testing.F) {
	f.Add([]byte("\x08\x01\x12\x16\x08\x01\x12\x08\x08\xff\xff\xff\xff\x0f\x10\x04\x18\xf0\xff\xff\xff\x0f\x22\x02\x08\x3c"))
	f.Add([]byte("\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add([]byte("\x09\x01\x0d\x01\x0b"))
	f.Fuzz(func(t *testing.T, message []byte) {
		parseReadings(nil, message)
		readings, ok := parseReadings(nil, framed(message))
		if !ok {
			return
		}
		extended, ok := parseReadings(nil, framed(append([]byte("\x7a\x02\x12\x00\x79........\x7d...."), message...)))
		if !ok || len(extended) != len(readings) {
			t.Fatalf("with unknown fields there are %d readings, ok %v; want %d", len(extended), ok, len(readings))
		}
		for i, r := range readings {
			if r != extended[i] || r.count < 0 || r.count > ratelimit.Limit || r.resetIn < 0 {
				t.Fatalf("reading %d is %+v, and %+v with unknown fields", i, r, extended[i])
			}
		}
	})
}
