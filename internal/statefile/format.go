package statefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"time"

	"github.com/llmlimit/llmlimit/internal/tablerow"
)

// A file is the line "llmlimit state 1", two times, the shared data's keys and values, each after its
// length, and a checksum of all that. Numbers are varints. The values are the filter's stored records.
const (
	magic   = "llmlimit state "
	version = "1"
)

var checksums = crc32.MakeTable(crc32.Castagnoli)

// Contents is a proxy's counts at one moment.
type Contents struct {
	// Uptime is the monotonic clock by which the counts run, as it was at Wall.
	Uptime time.Duration
	Wall   time.Time
	Data   map[string][]byte
}

// UptimeAt returns where that clock goes on, so that buckets have refilled for the time between.
func (c *Contents) UptimeAt(wall time.Time) time.Duration {
	if c.Wall.IsZero() {
		return 0
	}
	const longestAbsence = 400 * 24 * time.Hour // which is longer than anything is kept
	return c.Uptime + min(max(wall.Sub(c.Wall), 0), longestAbsence)
}

// keptKey fits a plugin's root record and the rows of the tables that limits rest on. The rest describes
// the running process, or what providers did a moment ago. A fleet's leases must not be used twice.
var keptKey = regexp.MustCompile(`^llmlimit/1/[^/]+/($|(limits|histories|receipts)/)`)

// Keeps reports whether a key of the shared data belongs in the file.
func Keeps(key []byte) bool { return keptKey.Match(key) }

// dropExpired also drops the counts of calls that wait, whose IDs are no hashes.
func (c *Contents) dropExpired() {
	for key, row := range c.Data {
		if isRoot := bytes.Count([]byte(key), []byte("/")) == 3; isRoot {
			continue
		}
		live := row[:0]
		for e := tablerow.First(row); e != nil; e = tablerow.First(row) {
			row = row[len(e):]
			if e.Expiry() > c.Uptime && e.ID()[0] != 0 {
				live = append(live, e...)
			}
		}
		c.Data[key] = live
		if len(live) == 0 {
			delete(c.Data, key)
		}
	}
}

func (c *Contents) appendTo(out []byte) []byte {
	out = binary.AppendUvarint(append(out, magic+version+"\n"...), uint64(c.Uptime))
	out = binary.AppendUvarint(out, uint64(c.Wall.UnixNano()))
	for key, value := range c.Data {
		out = append(binary.AppendUvarint(out, uint64(len(key))), key...)
		out = append(binary.AppendUvarint(out, uint64(len(value))), value...)
	}
	return binary.BigEndian.AppendUint32(out, crc32.Checksum(out, checksums))
}

var errDamaged = errors.New("it is damaged or cut short")

func decode(file []byte) (*Contents, error) {
	line, rest, _ := bytes.Cut(file, []byte("\n"))
	found, isOurs := bytes.CutPrefix(line, []byte(magic))
	switch {
	case len(file) == 0:
		return nil, errors.New("it is empty")
	case !isOurs:
		return nil, errors.New("it is not a state file of llmlimit's")
	case string(found) != version && len(found) > 0 && len(bytes.Trim(found, "0123456789")) == 0:
		return nil, fmt.Errorf("it has format %.9s, and this llmlimit reads only format %s", found, version)
	case len(rest) < crc32.Size || crc32.Checksum(file[:len(file)-crc32.Size], checksums) != binary.BigEndian.Uint32(file[len(file)-crc32.Size:]):
		return nil, errDamaged
	}
	r := reader{rest: rest[:len(rest)-crc32.Size]}
	c := &Contents{Uptime: time.Duration(r.number()), Wall: time.Unix(0, int64(r.number())), Data: map[string][]byte{}}
	for len(r.rest) > 0 {
		key := string(r.bytes())
		c.Data[key] = r.bytes()
	}
	if r.failed {
		return nil, errDamaged
	}
	return c, nil
}

// reader gives zeros once it has failed.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		*r = reader{failed: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) bytes() []byte {
	size := r.number()
	if size > uint64(len(r.rest)) {
		*r = reader{failed: true}
		return nil
	}
	value := r.rest[:size:size]
	r.rest = r.rest[size:]
	return value
}
