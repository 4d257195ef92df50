package simulate

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// failure is a try that did not succeed, as its SDK sees it.
type failure struct {
	// status is 0 after a timeout or a reset.
	status  int
	headers host.Headers
	body    string
	// try counts from 0, and chance is a random number from 0 to 1.
	try    int
	chance float64
}

// is also holds for a lost connection, which every SDK that retries at all retries.
func (f *failure) is(statuses ...int) bool {
	return f.status == 0 || slices.Contains(statuses, f.status)
}

func (f *failure) transient() bool { return f.is(408, 409, 429) || f.status >= 500 }

// retryable lets x-should-retry overrule the status.
func (f *failure) retryable() bool {
	verdict := f.headers.Get("x-should-retry")
	return verdict == "true" || verdict != "false" && f.transient()
}

// header returns a wait that is given as a positive number of units, or 0.
func (f *failure) header(name string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(f.headers.Get(name), 64)
	if err != nil || n <= 0 {
		return 0
	}
	return scale(unit, n)
}

func (f *failure) retryAfter() time.Duration { return f.header("retry-after", time.Second) }

// hint prefers retry-after-ms.
func (f *failure) hint() time.Duration {
	if ms := f.header("retry-after-ms", time.Millisecond); ms > 0 {
		return ms
	}
	return f.retryAfter()
}

// backoff doubles with each try.
func (f *failure) backoff(first, most time.Duration) time.Duration {
	return min(scale(first, math.Exp2(float64(f.try))), most)
}

func scale(d time.Duration, by float64) time.Duration {
	const longest = 1000 * time.Hour
	return time.Duration(min(float64(d)*by, float64(longest)))
}

// obey returns the hint as far as the client's cap allows, or else its own backoff.
func (c *client) obey(hint, backoff time.Duration) (time.Duration, bool) {
	switch limit := c.waitCap(); {
	case hint == 0:
	case hint <= limit.longest:
		return hint, true
	case limit.past == clamp:
		return limit.longest, true
	case limit.past == giveUp:
		return 0, false
	}
	return backoff, true
}

func stainlessWait(c *client, f *failure) (time.Duration, bool) {
	wait, again := c.obey(f.hint(), scale(f.backoff(500*time.Millisecond, 8*time.Second), 1-f.chance/4))
	return wait, again && f.retryable()
}

func awsWait(c *client, f *failure) (time.Duration, bool) {
	if !f.is(429, 500, 502, 503, 504) && !strings.HasPrefix(f.headers.Get("x-amzn-errortype"), "ThrottlingException") {
		return 0, false
	}
	own := scale(f.backoff(time.Second, 20*time.Second), f.chance)
	return min(max(f.header("x-amz-retry-after", time.Millisecond), own), own+c.waitCap().longest), true
}

func googleWait(_ *client, f *failure) (time.Duration, bool) {
	return f.backoff(time.Second, time.Minute) + scale(time.Second, f.chance), f.is(408, 429, 500, 502, 503, 504, 529)
}

func mistralWait(_ *client, f *failure) (time.Duration, bool) {
	wait := f.hint()
	if wait == 0 {
		wait = f.backoff(500*time.Millisecond, time.Minute) + scale(time.Second, f.chance)
	}
	return wait, f.is(429, 500, 502, 503, 504)
}

func vercelWait(c *client, f *failure) (time.Duration, bool) {
	wait := f.hint()
	if wait == 0 || wait > shortOfSixty || c.Version.Before(version{5}) {
		wait = f.backoff(2*time.Second, unbounded)
	}
	return wait, f.transient()
}

var (
	langChainStops = regexp.MustCompile(`(?i)insufficient.?quota|exceeded your[^"]+quota|usage quota|quota[a-z ]* exhausted|billing|credit balance|out of credits|will reset at`)
	langChainHint  = regexp.MustCompile(`(?i)(?:try again in|retry after) ([\d.]+) ?(ms|s|seconds?)\b`)
)

// langChainWait retries a 429 only if it names a wait of a minute or less.
func langChainWait(_ *client, f *failure) (time.Duration, bool) {
	own := scale(f.backoff(time.Second, unbounded), 1+f.chance)
	if f.status != 429 {
		return own, f.status == 0 || f.status > 409 && f.status != 413 || f.status == 408
	}
	hint := f.retryAfter()
	if found := langChainHint.FindStringSubmatch(f.body); hint == 0 && found != nil {
		unit := "s"
		if found[2] == "ms" {
			unit = "ms"
		}
		hint, _ = time.ParseDuration(found[1] + unit) // 0 if it is no number
	}
	return max(own, hint), hint > 0 && hint <= time.Minute && !langChainStops.MatchString(f.body)
}

func claudeCodeWait(_ *client, f *failure) (time.Duration, bool) {
	const overloadTries = 3
	hint := f.retryAfter()
	if !f.retryable() || hint > time.Minute || f.status == 529 && f.try+1 >= overloadTries {
		return 0, false
	}
	if hint == 0 {
		hint = f.backoff(500*time.Millisecond, 32*time.Second)
	}
	return scale(hint, 1+f.chance/4), true
}

// plainWait is that of curl --retry. It also stands in for clients whose own backoff is not modelled.
func plainWait(c *client, f *failure) (time.Duration, bool) {
	wait, again := c.obey(f.retryAfter(), f.backoff(time.Second, 10*time.Minute))
	return wait, again && f.is(408, 429, 500, 502, 503, 504)
}

// statedWait is plainWait, but retries a 429 only if it states a wait.
func statedWait(c *client, f *failure) (time.Duration, bool) {
	wait, again := plainWait(c, f)
	return wait, again && (f.status != 429 || f.retryAfter() > 0)
}

func xaiWait(_ *client, f *failure) (time.Duration, bool) {
	return f.backoff(100*time.Millisecond, time.Second), f.is(503)
}
