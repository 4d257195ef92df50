package wire

import (
	"compress/flate"
	"compress/gzip"
	"errors"
	"io"
	"iter"
	"sync"
	"sync/atomic"
)

// A body stops being read once it has grown to its allowance plus maxRatio
// times its compressed size, so that a bomb costs a bounded time. Real prompts
// and answers shrink by a factor of 3 to 20. Callers get the smaller allowance
// because they are the less trusted side.
//
// A decompressor takes 70 KiB, so a body that starts while too many are open goes
// unread. Requests stop sooner, and so cannot take those that answers need.
const maxRatio = 32

type allowance struct {
	bytes int64
	open  int32
}

var (
	requestAllowance = allowance{bytes: 4 << 20, open: 1536}
	answerAllowance  = allowance{bytes: 64 << 20, open: 2048}
	openInflaters    atomic.Int32
)

var errBomb = errors.New("the body grows too much when decompressed")

// An inflater decompresses a body that is pushed to it piece by piece. The
// standard decoders pull, so they run in a coroutine, which yields each piece
// of output, and nil when it needs input.
type inflater struct {
	next  func() ([]byte, bool)
	stop  func()
	yield func([]byte) bool

	in     []byte
	ended  bool  // no more input will come
	pushed int64 // bytes of input so far
	budget int64 // what is left of the allowance
	err    error // why decoding stopped: io.EOF at a proper end

	gzip  gzip.Reader
	flate io.ReadCloser
	head  []byte // bytes that were read to tell zlib from raw deflate, and must be read again
	out   [16 << 10]byte
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

func newInflater(c coding, budget int64) *inflater {
	openInflaters.Add(1)
	z, _ := inflaters.Get().(*inflater)
	z.in, z.head, z.ended, z.pushed, z.budget, z.err = nil, nil, false, 0, budget, nil
	z.next, z.stop = iter.Pull(func(yield func([]byte) bool) {
		z.yield = yield
		z.err = z.decode(c)
	})
	return z
}

// push supplies input, which pull must use up before the caller reuses p.
func (z *inflater) push(p []byte) {
	z.in = p
	z.pushed += int64(len(p))
}

// pull returns the next piece of output, valid until the next call, or nil if
// there is none without more input.
func (z *inflater) pull() []byte {
	out, _ := z.next()
	return out
}

func (z *inflater) complete() bool { return errors.Is(z.err, io.EOF) }

// release reports whether the body came to its proper end. z must not be used again.
func (z *inflater) release() bool {
	z.stop()
	whole := z.complete()
	z.in, z.next, z.stop, z.yield = nil, nil, nil, nil
	inflaters.Put(z)
	openInflaters.Add(-1)
	return whole
}

func (z *inflater) decode(c coding) error {
	r, err := z.open(c)
	for err == nil {
		var n int
		n, err = r.Read(z.out[:])
		used := z.pushed - int64(len(z.in))
		z.budget -= int64(n)
		if z.budget+maxRatio*used < 0 {
			return errBomb
		}
		if n > 0 && !z.yield(z.out[:n]) {
			return io.ErrUnexpectedEOF
		}
		if c == codingGzip && errors.Is(err, io.EOF) {
			r, err = z.open(c) // another member may follow
		}
	}
	return err
}

func (z *inflater) open(c coding) (io.Reader, error) {
	if c == codingGzip {
		err := z.gzip.Reset(z)
		// Left to itself, it would hold back a member's last bytes until it had seen what follows.
		z.gzip.Multistream(false)
		return &z.gzip, err
	}
	head := make([]byte, 2)
	if _, err := io.ReadFull(z, head); err != nil {
		return nil, err
	}
	// zlib's wrapper is two bytes that are a multiple of 31, and a checksum that can go unread.
	if zlib := head[0]&0x8f == 8 && (uint(head[0])<<8|uint(head[1]))%31 == 0; !zlib {
		z.head = head
	}
	if r, ok := z.flate.(flate.Resetter); ok {
		return z.flate, r.Reset(z, nil)
	}
	z.flate = flate.NewReader(z)
	return z.flate, nil
}

// ReadByte gives the decoders their input, and keeps them from reading ahead.
func (z *inflater) ReadByte() (byte, error) {
	if len(z.head) > 0 {
		c := z.head[0]
		z.head = z.head[1:]
		return c, nil
	}
	for len(z.in) == 0 {
		if z.ended || !z.yield(nil) {
			z.ended = true
			return 0, io.EOF
		}
	}
	c := z.in[0]
	z.in = z.in[1:]
	return c, nil
}

// Read gives the decoders their input.
func (z *inflater) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	if p[0], err = z.ReadByte(); err != nil {
		return 0, err
	}
	if len(z.head) == 0 {
		n = copy(p[1:], z.in)
		z.in = z.in[n:]
	}
	return n + 1, nil
}

// isCompressed reports whether a body that starts with first is in a coding
// that can be undone. Some bodies keep their gzip label after a proxy has
// decompressed them.
func isCompressed(c coding, first byte) bool {
	return c == codingDeflate || c == codingGzip && first == 0x1f
}

// inflateWhole returns a whole error body as text, unless it is damaged or too large.
func inflateWhole(h Headers, body []byte) (string, bool) {
	if len(body) == 0 || len(body) > MaxErrorBody {
		return "", false
	}
	c := codingOf(h)
	if !isCompressed(c, body[0]) {
		return string(body), true
	}
	z := newInflater(c, MaxErrorBody)
	z.push(body)
	z.ended = true
	var text []byte
	for out := z.pull(); out != nil && len(text) <= MaxErrorBody; out = z.pull() {
		text = append(text, out...)
	}
	return string(text), z.release() && len(text) <= MaxErrorBody
}
