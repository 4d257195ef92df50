package host

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// export is a function that the module may export.
type export uint8

const (
	onRequestHeaders export = iota // each of the first three is followed by its response twin
	onResponseHeaders
	onRequestBody
	onResponseBody
	onRequestTrailers
	onResponseTrailers
	onContextCreate
	onVMStart
	onConfigure
	onTick
	onLog
	onDone
	onDelete
	onAnswer
	onDrain
	initialise
	exportCount
)

var exportNames = [exportCount]string{
	"proxy_on_request_headers", "proxy_on_response_headers", "proxy_on_request_body", "proxy_on_response_body",
	"proxy_on_request_trailers", "proxy_on_response_trailers", "proxy_on_context_create", "proxy_on_vm_start",
	"proxy_on_configure", "proxy_on_tick", "proxy_on_log", "proxy_on_done", "proxy_on_delete",
	"proxy_on_http_call_response", "llmlimit_on_drain", "_initialize",
}

// scope is a context, in the ABI's sense: a plugin's root, or its part in a stream.
type scope struct {
	id     uint32
	plugin *plugin
	filter *filter // nil for a root
}

// vm is one instance of the module. It is also the context.Context of every
// call into it, which is how a host function finds it without a look-up.
type vm struct {
	context.Context
	worker   *worker
	env      map[string]string
	instance api.Module
	memory   api.Memory
	exports  [exportCount]api.Function
	malloc   api.Function

	phase     phase
	scopes    map[uint32]*scope
	lastID    uint32
	effective *scope
	replied   bool     // this callback has sent a local reply, for whichever stream
	deferred  []action // those before next have been started
	next      int
	metrics   []*metric // by id, from 1
	failure   error
	lastWords []string // errors logged by the latest callback, which explain a failure

	lastToken uint32
	answer    answer

	stack, mallocStack [5]uint64
	scratch            []byte
	names              map[string]string // header names as the module spells them, in lower case
	unfinished         [3][]byte         // by file descriptor, a line still without its end
}

func newVM(w *worker, env map[string]string) (*vm, error) {
	v := &vm{Context: context.Background(), worker: w, env: env, scopes: map[uint32]*scope{}, names: map[string]string{}}
	e := w.process.engine
	ctx := experimental.WithMemoryAllocator(v, reusedMemory)
	var err error
	v.instance, err = e.runtime.InstantiateModule(ctx, e.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		return nil, fmt.Errorf("load the module: %w", err)
	}
	for i, name := range exportNames {
		v.exports[i] = v.instance.ExportedFunction(name)
	}
	if v.exports[initialise] == nil {
		v.exports[initialise] = v.instance.ExportedFunction("_start")
	}
	v.malloc = v.instance.ExportedFunction("malloc")
	if v.malloc == nil {
		v.malloc = v.instance.ExportedFunction("proxy_on_memory_allocate")
	}
	v.memory = v.instance.ExportedMemory("memory")
	if v.memory == nil || v.malloc == nil {
		v.close()
		return nil, errors.New("load the module: it must export memory and proxy_on_memory_allocate")
	}
	v.phase = initialising
	v.call(initialise, &scope{}, 0, 0)
	v.phase = running
	return v, v.failure
}

func (v *vm) register(s *scope) {
	v.lastID++
	s.id = v.lastID
	v.scopes[s.id] = s
}

// Envoy runs deferred actions as each callback returns, so one that re-enters
// the module runs the rest of the queue inside itself. V8's stack then
// overflows at about 300 local replies, or 1,350 resumes.
const (
	stackSize  = 2700
	replyFrame = stackSize / 300
	otherFrame = stackSize / 1350
)

var errStackOverflow = errors.New("stack overflow: too many resumes or local replies from one callback")

// call runs a callback and then the actions that it deferred. The result is 0
// if the VM is dead or lacks the export. replied is whether the callback sent a
// local reply, after which Envoy ignores its result.
func (v *vm) call(e export, s *scope, a, b int) (result uint32, replied bool) {
	if v.failure != nil || v.exports[e] == nil {
		return 0, false
	}
	err := errStackOverflow
	if v.worker.stackUsed <= stackSize {
		v.effective, v.lastWords = s, nil
		v.stack[0], v.stack[1], v.stack[2] = uint64(s.id), uint64(a), uint64(b)
		err = v.exports[e].CallWithStack(v, v.stack[:])
	}
	if err != nil {
		v.fail(fmt.Errorf("%s: %w", exportNames[e], err))
	} else {
		result = uint32(v.stack[0])
	}
	replied, v.replied = v.replied, false
	v.runDeferred()
	return result, replied
}

// action is something that a callback asked for and Envoy does after it returns.
type action struct {
	filter *filter
	kind   actionKind
	dir    direction
	reply  *localReply
}

type actionKind uint8

const (
	resumeAction actionKind = iota
	replyAction
	resetAction
)

func (v *vm) runDeferred() {
	for v.next < len(v.deferred) {
		a := v.deferred[v.next]
		v.deferred[v.next] = action{}
		v.next++
		frame := otherFrame
		if a.kind == replyAction {
			frame = replyFrame
		}
		v.worker.stackUsed += frame
		a.filter.perform(a)
		v.worker.stackUsed -= frame
	}
	v.deferred, v.next = v.deferred[:0], 0
}

// fail marks the VM as dead; it is never called again.
func (v *vm) fail(cause error) {
	if v.failure != nil {
		return
	}
	v.failure = v.explain(cause)
	if !v.worker.loading {
		v.worker.lost(v)
	}
}

// explain adds the module's last words to err. They end with wazero's stack trace,
// unless the module has no names and the trace only numbers such as $12.
func (v *vm) explain(err error) error {
	if summary, stack, traced := strings.Cut(err.Error(), "\nwasm stack trace:"); traced {
		err = errors.New(strings.TrimSuffix(summary, " (recovered by wazero)"))
		if !strings.Contains(stack, ".$") {
			v.log(Critical, "wasm stack trace:"+stack)
		}
	}
	if len(v.lastWords) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s", err, strings.Join(v.lastWords, "\n"))
}

var errClosed = errors.New("the VM has been closed")

func (v *vm) close() {
	if v.failure == nil {
		v.failure = errClosed
	}
	_ = v.instance.Close(v) // it holds no files, so this cannot fail
}

// bytes returns a view of the module's memory, good until the module next runs.
func (v *vm) bytes(address, size uint64) ([]byte, bool) {
	return v.memory.Read(uint32(address), uint32(size))
}

func (v *vm) putWord(address uint64, value uint32) status {
	if !v.memory.WriteUint32Le(uint32(address), value) {
		return invalidMemoryAccess
	}
	return ok
}

// give copies data into memory that the module allocates, and stores where and
// how much at the two addresses.
func (v *vm) give(data []byte, addressAt, sizeAt uint64) status {
	var address uint32
	if len(data) > 0 {
		v.phase, v.mallocStack[0] = allocating, uint64(len(data))
		err := v.malloc.CallWithStack(v, v.mallocStack[:])
		v.phase = running
		if err != nil {
			panic(err)
		}
		address = uint32(v.mallocStack[0])
		if address == 0 || !v.memory.Write(address, data) {
			return invalidMemoryAccess
		}
	}
	return max(v.putWord(addressAt, address), v.putWord(sizeAt, uint32(len(data))))
}

func (v *vm) giveString(text string, addressAt, sizeAt uint64) status {
	v.scratch = append(v.scratch[:0], text...)
	return v.give(v.scratch, addressAt, sizeAt)
}
