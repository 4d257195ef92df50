package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

// never is the time of what is not due.
const never = bucket.Forever

// moment is one instant on both clocks.
type moment struct {
	mono time.Duration // the monotonic clock that this proxy's workers share
	wall int64         // the service's clock, in nanoseconds from 1970
}

// clock is one worker's estimate of the service's clock. Following it keeps a replica
// whose own clock is wrong from taking extra refill, or starting a day early.
type clock struct {
	offset           int64 // wall less mono
	dayEnd, monthEnd int64 // cached by periodEnd
}

func (c *clock) at(now time.Duration) moment { return moment{now, int64(now) + c.offset} }

// follow moves the clock as little as it must to agree with the service, which said,
// at some time between sentAt and now, that its year ends in so many whole seconds.
func (c *clock) follow(yearEndsIn, sentAt, now time.Duration) {
	length, wall := int64(year.length), c.at(now).wall
	shown := (wall+int64(yearEndsIn)+length/2)/length*length - int64(yearEndsIn)
	agreed := min(max(wall, shown), shown+int64(time.Second+now-sentAt))
	c.offset += agreed - wall
	if agreed < wall-int64(time.Minute) {
		c.dayEnd, c.monthEnd = 0, 0
	}
}

// periodEnd returns the end of the present day or month. A small step back does not reopen the last one.
func (c *clock) periodEnd(period time.Duration, m moment) int64 {
	end := &c.dayEnd
	if period == policy.CalendarMonth {
		end = &c.monthEnd
	}
	if m.wall >= *end {
		*end = periodEnd(period, m.wall)
	}
	return *end
}

func periodEnd(period time.Duration, wall int64) int64 {
	return policy.PeriodEnd(period, time.Unix(0, wall)).UnixNano()
}
