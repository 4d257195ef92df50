// Package ratelimit imitates github.com/envoyproxy/ratelimit and its Redis, loaded
// with the file that `llmlimit manifest ratelimit` prints. Time is an argument, so
// that it runs on a virtual clock.
//
// It is a yardstick for the filter, so it must not import plugin or policy.
package ratelimit

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Domain and Limit are those of the service's file, which has one descriptor for each of Units.
const (
	Domain = "llmlimit"
	Limit  = math.MaxUint32
)

// Unit is one of the service's fixed windows.
type Unit struct {
	Name    string
	Seconds int64
}

// Units are those that the filter counts in.
var Units = []Unit{{"second", 1}, {"minute", 60}, {"day", 86400}, {"month", 30 * 86400}, {"year", 365 * 86400}}

// Service holds the counters. The zero Service is empty. It is safe for concurrent use.
type Service struct {
	// Memcached imitates that backend: a request's additions follow all of its readings,
	// and a year's counters are lost at once, as Memcached takes their expiry for a past date.
	Memcached bool
	// CalendarMonths imitates USE_CALENDAR_MONTH_RATE_LIMIT.
	CalendarMonths bool

	mu       sync.Mutex
	counters map[string]counter
	stats    Stats
	purgeAt  int
}

type counter struct {
	count   uint64
	expires int64
}

// Stats counts what the service has been asked.
type Stats struct{ Calls, Descriptors int }

// Stats returns the totals so far.
func (s *Service) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Counters returns each Redis key that is alive at now, with its count.
func (s *Service) Counters(now time.Time) map[string]uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]uint64{}
	for key, c := range s.counters {
		if c.expires > now.Unix() {
			counts[key] = c.count
		}
	}
	return counts
}

// Load replaces Redis's data, as a restore from a backup would. With nil it is lost.
func (s *Service) Load(counts map[string]uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters = map[string]counter{}
	for key, count := range counts {
		s.counters[key] = counter{count, math.MaxInt64}
	}
}

var errMalformed = errors.New("the request is not a framed RateLimitRequest with a domain and descriptors")

// Answer takes a RateLimitRequest in a gRPC frame, and returns the response in one.
func (s *Service) Answer(now time.Time, frame []byte) ([]byte, error) {
	const header = 5
	if len(frame) < header || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-header {
		return nil, errMalformed
	}
	domain, descriptors := last(frame[header:], 1), fields(frame[header:], 2)
	if len(domain) == 0 || len(descriptors) == 0 {
		return nil, errMalformed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Calls, s.stats.Descriptors = s.stats.Calls+1, s.stats.Descriptors+len(descriptors)
	s.purge(now.Unix())
	response := number(make([]byte, header), 1, codeOK)
	added := map[string]uint64{}
	for _, descriptor := range descriptors {
		response = nested(response, 2, s.count(now.Unix(), string(domain), descriptor, added))
	}
	binary.BigEndian.PutUint32(response[1:], uint32(len(response)-header))
	return response, nil
}

const codeOK, codeOverLimit = 1, 2

// count charges a descriptor, over the limit or not, and returns its status. added has the request's hits so far.
func (s *Service) count(now int64, domain string, descriptor []byte, added map[string]uint64) []byte {
	entries := fields(descriptor, 1)
	for _, unit := range Units {
		if domain != Domain || len(entries) != 1 || string(last(entries[0], 1)) != unit.Name {
			continue
		}
		hits := uint64(1)
		if addend := fields(descriptor, 3); addend != nil {
			hits, _ = protowire.ConsumeVarint(last(addend[0], 1))
		}
		start, end := s.window(unit, now)
		key := domain + "_" + unit.Name + "_" + string(last(entries[0], 2)) + "_" + strconv.FormatInt(start, 10)
		c := counter{s.counters[key].count + hits, now + end - start}
		if !s.Memcached || unit.Name != "year" {
			s.counters[key] = c
			if s.Memcached {
				c.count, added[key] = c.count-added[key], added[key]+hits
			}
		}
		status := number(nil, 1, codeOverLimit)
		if c.count <= Limit {
			status = number(number(nil, 1, codeOK), 3, Limit-c.count)
		}
		status = nested(status, 2, number(nil, 1, Limit))
		return nested(status, 4, number(nil, 1, uint64(end-now)))
	}
	return number(nil, 1, codeOK)
}

// window returns the bounds of a unit's present window, in seconds from 1970.
func (s *Service) window(unit Unit, now int64) (start, end int64) {
	if s.CalendarMonths && unit.Name == "month" {
		year, month, _ := time.Unix(now, 0).UTC().Date()
		first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		return first.Unix(), first.AddDate(0, 1, 0).Unix()
	}
	start = now - now%unit.Seconds
	return start, start + unit.Seconds
}

// purge drops expired keys whenever the number of keys has doubled.
func (s *Service) purge(now int64) {
	if s.counters == nil {
		s.counters = map[string]counter{}
	}
	if len(s.counters) < s.purgeAt {
		return
	}
	for key, c := range s.counters {
		if c.expires <= now {
			delete(s.counters, key)
		}
	}
	s.purgeAt = 2*len(s.counters) + 1024
}

// fields returns each value of a field: a string's or a message's bytes, or a number as it is encoded.
func fields(message []byte, want protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if field == want {
			value := message[protowire.SizeTag(field):size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		message = message[size:]
	}
	return values
}

func last(message []byte, field protowire.Number) []byte {
	if values := fields(message, field); values != nil {
		return values[len(values)-1]
	}
	return nil
}

func number(message []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return message
	}
	return protowire.AppendVarint(protowire.AppendTag(message, field, protowire.VarintType), value)
}

func nested(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}
