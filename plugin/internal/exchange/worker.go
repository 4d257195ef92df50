// Package exchange holds Envoy's rules for pausing, editing and answering a stream, and nothing else.
// It knows no limit: it gathers a [Request] and asks a [Decider] whether that may go on, and
// it holds a [Response] for as long as it is asked to. A [Socket] does the same for a WebSocket's messages.
// Every pause has a deadline: its own, or while a request waits, the Decider's.
//
// It must not import admission or policy.
package exchange

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
)

// MaxHeld bytes of a body can be held under any buffer limit, which may be as low as 32 KiB.
const MaxHeld = 16 << 10

// Plugin is what a Worker needs of the plugin around it.
type Plugin interface {
	// WakeAt asks for Worker.Expire to be called no later than at.
	WakeAt(at, now time.Duration)
	// InstallFound tells that Worker.Install has changed.
	InstallFound()
	Warn(message string)
}

// Worker is what one plugin's streams share on one of Envoy's workers.
type Worker struct {
	host      abi.Host
	plugin    Plugin
	install   install
	deadlines heap.Heap[pause]
	// spilled is the bytes of request bodies that are kept in the VM.
	spilled int
	// keptMessages is the same for sockets' messages.
	keptMessages                    int
	wholeBody, editedBody, unmasked reusable
	// noReportsUntil is when a reader next asks a holder that has failed to report.
	noReportsUntil time.Duration
}

// NewWorker returns a worker. inPair says that the plugin is one of the two instances of a pair.
func NewWorker(host abi.Host, plugin Plugin, inPair bool) *Worker {
	w := &Worker{host: host, plugin: plugin, install: unknownInstall{}}
	if inPair {
		w.install = pairInstall{}
	}
	return w
}

// Owner is told, in its stream's context, that a pause has reached its deadline.
type Owner interface {
	Expire(side abi.Side, now time.Duration)
}

// pause names one side of a stream.
type pause struct {
	stream uint32
	side   abi.Side
	owner  Owner
}

type deadline = heap.Item[pause]

func (w *Worker) setDeadline(d *deadline, now, patience time.Duration) {
	w.deadlines.Set(d, now+patience)
	w.plugin.WakeAt(now+patience, now)
}

// Next returns the earliest deadline, or bucket.Forever.
func (w *Worker) Next() time.Duration { return w.deadlines.NextOr(bucket.Forever) }

// Expire acts on the deadlines that have come, until it has ended limit pauses, and returns how many it has.
// It takes the earliest first. Pauses that only renew themselves are bounded apart, so that they cannot starve the rest.
func (w *Worker) Expire(now time.Duration, limit int) (ended int) {
	const maxDeadlines = 128
	for range maxDeadlines {
		d := w.deadlines.First(now)
		if d == nil || ended == limit {
			break
		}
		entered := w.host.Enter(d.Value.stream)
		w.deadlines.Remove(d)
		if entered {
			d.Value.owner.Expire(d.Value.side, now)
		}
		if !d.Queued() {
			ended++
		}
	}
	return ended
}

// readChunk passes the current chunk to write, in pieces of the host's choosing.
func (w *Worker) readChunk(side abi.Side, size int, write func([]byte)) {
	for offset := 0; offset < size; {
		piece := w.host.Body(side, offset, size-offset)
		if len(piece) == 0 {
			return
		}
		write(piece)
		offset += len(piece)
	}
}

func (w *Worker) appendChunk(to []byte, side abi.Side, size int) []byte {
	w.readChunk(side, size, func(piece []byte) { to = append(to, piece...) })
	return to
}

// number reads an integer property, or returns 0.
func (w *Worker) number(path string) int64 {
	if value := w.host.Property(path); len(value) == 8 {
		return int64(binary.LittleEndian.Uint64(value))
	}
	return 0
}

func contentLength(h wire.Headers) int64 {
	if length, err := strconv.ParseInt(h.Get("content-length"), 10, 64); err == nil {
		return length
	}
	return -1
}
