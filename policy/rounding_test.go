package policy

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// A custom policy sees exact waits, so one that changes nothing shows what the verdict must be.
func TestRoundedWaitsChangeNoVerdict(t *testing.T) {
	builtin, _ := newEngine(t, `{}`, "")
	exact, _ := newEngine(t, `{}`, `priority := 0`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		// The waits of one refusal lie close together, around a figure that the policy compares them with.
		around := []int{1000, 2000, 60_000, 600_000, 86_400_000}[random.IntN(5)]
		wait := func() int { return around + []int{0, -1, 1, random.IntN(1999) - 999}[random.IntN(4)] }
		var pairs []string
		if random.IntN(2) == 0 {
			pairs = append(pairs, "retry-after-ms", fmt.Sprint(wait()))
		}
		if random.IntN(3) == 0 {
			pairs = append(pairs, "retry-after", fmt.Sprint(around/1000))
		}
		message := []string{"Rate limit reached", "Rate limit reached on tokens per day (TPD): Limit 9, Used 8, Requested 3", "Overloaded"}[random.IntN(3)]
		if random.IntN(2) == 0 {
			message += fmt.Sprintf(". Please try again in %dms.", wait())
		}
		host := []string{"api.openai.com", "a.openai.azure.com", "api.groq.com"}[random.IntN(3)]
		r := refusal(429, fmt.Sprintf(`{"error":{"message":%q}}`, message), pairs...)
		for meter := range 2 {
			if random.IntN(2) == 0 {
				r.Limits[meter].Limit, r.Limits[meter].Remaining, r.Limits[meter].Reset = 9, 0, time.Duration(wait())*time.Millisecond
			}
		}
		if random.IntN(5) == 0 {
			r.Local = &Local{Class: ClassThrottle, Wait: time.Duration(wait()) * time.Millisecond}
		}
		if got, want := begin(builtin, ":authority", host).Judge(r), begin(exact, ":authority", host).Judge(r); got != want {
			t.Fatalf("%s %v %q: got %+v, want %+v", host, pairs, message, got, want)
		}
	}
}

func TestWaitsInMillisecondsShareAVerdict(t *testing.T) {
	e, _ := newEngine(t, `{}`, "")
	for ms := 1; ms <= 10_000; ms++ {
		r := refusal(429, fmt.Sprintf(`{"error":{"type":"tokens","message":"Rate limit reached. Please try again in %dms."}}`, ms), "retry-after-ms", fmt.Sprint(ms))
		equal(t, "the wait", begin(e).Judge(r).Wait, time.Duration(ms)*time.Millisecond)
	}
	if e.Evaluations() > 50 {
		t.Errorf("the policy ran %d times", e.Evaluations())
	}
}
