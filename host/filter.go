package host

import "errors"

// filter is one plugin's part in one stream: Envoy's wasm Context.
type filter struct {
	scope
	stream  *Stream
	vm      *vm
	place   int // in the chain, from the client's end
	created bool
	failed  bool // it has answered 503 for its dead VM
	logging bool
	views   [2]reachable
}

// reachable is what the module can reach of one direction. A map stays in reach
// after its callback only if the callback paused it.
type reachable struct {
	headers, trailers bool
	chunk             *buffer
	buffering         bool // the last body callback returned stopAndBuffer
}

// verdict is a callback's result. Its meaning depends on the callback.
type verdict uint32

const proceed verdict = 0

// For headers; trailers have only stopIteration.
const (
	stopIteration       verdict = 1
	proceedWithoutEnd   verdict = 2
	stopAllAndBuffer    verdict = 3
	stopAllAndWatermark verdict = 4
)

// For bodies.
const (
	stopAndBuffer    verdict = 1
	stopAndWatermark verdict = 2
	stopAndDrop      verdict = 3
)

func (f *filter) create() {
	if !f.created {
		f.created = true
		f.vm.register(&f.scope)
		f.vm.call(onContextCreate, &f.scope, int(f.plugin.id), 0)
	}
}

// ask runs a callback. stop is its strongest verdict, which is also what an
// unknown one, a local reply or a dead VM comes to.
func (f *filter) ask(e export, size int, end bool, stop verdict) verdict {
	if !f.created || f.failed {
		return proceed
	}
	endFlag := 0
	if end {
		endFlag = 1
	}
	result, replied := f.vm.call(e, &f.scope, size, endFlag)
	switch {
	case f.vm.failure == nil && !replied:
		return min(verdict(result), stop)
	case f.vm.failure == nil:
		return stop
	case f.vm.worker.process.serving:
		return proceed
	}
	f.failed = true
	f.stream.reply(&localReply{status: 503, details: "wasm_fail_stream", grpcStatus: noGRPCStatus})
	return stop
}

func (f *filter) onHeaders(dir direction, end bool) verdict {
	if dir == request {
		f.create()
	}
	f.views[dir].headers = true
	v := f.ask(onRequestHeaders+export(dir), len(f.stream.flows[dir].headers), end, stopAllAndWatermark)
	switch {
	case v == proceed || v == proceedWithoutEnd:
		f.views[dir].headers = false
		return proceed
	case v == stopIteration && f.vm.worker.process.config.Install != Flag:
		return stopAllAndWatermark
	}
	return v
}

func (f *filter) onBody(dir direction, chunk *buffer, end bool) verdict {
	view := &f.views[dir]
	if view.buffering {
		f.stream.flows[dir].hold(chunk, false)
		if f.stream.done {
			return stopAndBuffer
		}
	}
	view.chunk = chunk
	v := f.ask(onRequestBody+export(dir), len(f.body(dir).data), end, stopAndDrop)
	view.buffering = v == stopAndBuffer
	if v == proceed {
		view.chunk = nil
	}
	return v
}

func (f *filter) body(dir direction) *buffer {
	if f.views[dir].buffering {
		return &f.stream.flows[dir].held
	}
	return f.views[dir].chunk
}

func (f *filter) onTrailers(dir direction) verdict {
	f.views[dir].trailers = true
	v := f.ask(onRequestTrailers+export(dir), len(f.stream.flows[dir].trailers), false, stopIteration)
	if v == proceed {
		f.views[dir].trailers = false
	}
	return v
}

// log comes even to a filter that an earlier one kept from seeing the request.
func (f *filter) log() {
	f.create()
	f.logging = true
	f.vm.call(onLog, &f.scope, 0, 0)
	f.logging = false
}

func (f *filter) destroy() {
	f.vm.call(onDone, &f.scope, 0, 0)
	f.vm.call(onDelete, &f.scope, 0, 0)
	delete(f.vm.scopes, f.id)
}

// Mistakes that can crash Envoy itself. Here they kill only the VM.
var (
	errEarlyResume = errors.New("the module resumed a response that had not reached it, which can crash Envoy")
	errLateReply   = errors.New("the module sent a local reply to a stream that had ended, which can crash Envoy")
)

func (f *filter) perform(a action) {
	flow := &f.stream.flows[a.dir]
	switch {
	case f.stream.done && a.kind == replyAction:
		f.vm.fail(errLateReply)
	case f.stream.done:
	case a.kind == replyAction:
		f.stream.reply(a.reply)
	case a.kind == resetAction:
		f.stream.reset("wasm_close_stream")
	case !flow.stages[flow.order(f.place)].started:
		f.vm.fail(errEarlyResume)
	default:
		flow.resume(flow.order(f.place))
	}
}

// letGo resumes whatever a dead VM had paused.
func (f *filter) letGo() {
	for dir := range f.stream.flows {
		flow := &f.stream.flows[dir]
		if at := flow.order(f.place); flow.stages[at].state != flowing {
			flow.resume(at)
		}
	}
}
