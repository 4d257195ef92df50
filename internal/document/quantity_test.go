package document

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestSpellingsOfADuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "250ms": 250 * time.Millisecond, "10S": 10 * time.Second, "10 seconds": 10 * time.Second, "1.1s": 1100 * time.Millisecond,
		"1m 30s": 90 * time.Second, "5 mins": 5 * time.Minute, "Hour": time.Hour, "2d": 2 * Day, "month": Month, "1mo": Month,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestRandomQuantitiesSurviveTheirSpelling(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		n := r.Int64N(int64(1e12) >> r.IntN(40))
		grouped := fmt.Sprint(n)
		for i := len(grouped) - 3; i > 0; i -= 3 {
			grouped = grouped[:i] + "," + grouped[i:]
		}
		for _, text := range []string{grouped, fmt.Sprintf("%g", float64(n)), fmt.Sprintf("%d.%03dk", n/1e3, n%1e3), fmt.Sprintf("%d.%06dM", n/1e6, n%1e6)} {
			if got, err := parseWhole(text, countSuffixes); got != float64(n) || err != nil {
				t.Fatalf("parseWhole(%q) = %v, %v; want %d", text, got, err, n)
			}
		}
		d := time.Duration(n%Month.Milliseconds()) * time.Millisecond
		for _, text := range []string{d.String(), Duration(d).String()} {
			if got, err := ParseDuration(text); got != d || err != nil {
				t.Fatalf("ParseDuration(%q) = %v, %v; want %v", text, got, err, d)
			}
		}
	}
}
