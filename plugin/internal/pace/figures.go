package pace

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// evidence is how far a refusal's figures explain it.
type evidence uint8

const (
	// showsRoom: the headers show ample room on every meter.
	showsRoom evidence = iota
	showsNothing
	// showsLimit: a limit is named or shown as spent, but it may be one for each second.
	showsLimit
	// showsSpentMinute: the headers show a limit of about a minute or longer as spent.
	showsSpentMinute
)

// figures is what a refusal says of the limit that was met.
type figures struct {
	evidence evidence
	// oversize means that the call alone is above the limit, which says nothing of other calls.
	oversize bool
	// meter is what the limit counts. Where that is not known on arrival, calls are counted.
	meter wire.Meter
	// rate is in the meter's units a second, or 0 if it is not stated.
	rate float64
}

func readFigures(limits *wire.Limits, verdict *policy.Verdict, cost *Amounts) figures {
	for meter := range wire.NumMeters {
		r := &limits[meter]
		// The cost is an estimate, so the provider's may be a little higher.
		if !Stated(limits, meter) || r.Remaining-r.Rounding/2 >= max(cost[meter]+cost[meter]/4, 1) {
			continue
		}
		if meter == wire.MeterOutputTokens {
			return figures{evidence: showsLimit}
		}
		window := cmp.Or(r.Window, time.Minute)
		if r.Refills && r.Reset >= time.Second/2 { // an empty bucket's reset is its real window
			window = min(window, r.Reset+r.ResetPrecision)
		}
		f := figures{evidence: showsLimit, meter: meter, rate: float64(r.Limit) / window.Seconds(), oversize: cost[meter] > r.Limit}
		if window > time.Minute/2 {
			f.evidence = showsSpentMinute
		}
		return f
	}
	f := figures{evidence: showsNothing, rate: float64(verdict.PerMinute) / time.Minute.Seconds()}
	switch {
	case ample(limits):
		f.evidence = showsRoom
	case f.rate > 0:
		f.evidence = showsLimit
	}
	if verdict.CountsTokens && verdict.PerMinute != limits[wire.MeterRequests].Limit && cost[wire.MeterTokens] > 0 {
		f.meter, f.oversize = wire.MeterTokens, verdict.PerMinute > 0 && cost[wire.MeterTokens] > verdict.PerMinute
	}
	return f
}

// Stated reports whether the headers give a meter's figures. Beside separate
// input and output limits, the headers for tokens only sum them up.
func Stated(limits *wire.Limits, meter wire.Meter) bool {
	r := &limits[meter]
	return r.Limit > 0 && r.Remaining >= 0 && (meter != wire.MeterTokens || limits[wire.MeterInputTokens].Limit <= 0)
}

// leastRoom returns the share that is left of the fullest meter, and false if there are no figures.
func leastRoom(limits *wire.Limits) (share float64, known bool) {
	share = 1
	for meter := range wire.NumMeters {
		if r := &limits[meter]; Stated(limits, meter) {
			share, known = min(share, float64(r.Remaining)/float64(r.Limit)), true
		}
	}
	return share, known
}

// ampleShare of every limit is so much room that no call need wait.
const ampleShare = 0.5

func ample(limits *wire.Limits) bool {
	share, known := leastRoom(limits)
	return known && share > ampleShare
}
