package abi

import (
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"
)

var (
	vm      types.VMContext
	plugins = map[uint32]types.PluginContext{}
	streams streamTable
)

// Serve routes the host's callbacks to the given VM. Call it from init.
func Serve(context types.VMContext) { vm = context }

//go:wasmexport proxy_abi_version_0_2_1
func abiVersion() {}

//go:wasmexport proxy_on_memory_allocate
func onMemoryAllocate(size uint32) pointer {
	if int(size) > len(inbox) {
		inbox = make([]byte, size)
	}
	return pointer(&inbox[0])
}

//go:wasmexport proxy_on_vm_start
func onVMStart(_, size uint32) bool { return bool(vm.OnVMStart(int(size))) }

//go:wasmexport proxy_on_context_create
func onContextCreate(id, parent uint32) {
	if parent == 0 {
		plugins[id] = vm.NewPluginContext(id)
	} else if plugin := plugins[parent]; plugin != nil {
		if s := plugin.NewHttpContext(id); s != nil {
			streams.add(id, s)
		}
	}
}

//go:wasmexport proxy_on_configure
func onConfigure(id, size uint32) bool {
	plugin := plugins[id]
	return plugin != nil && bool(plugin.OnPluginStart(int(size)))
}

//go:wasmexport proxy_on_tick
func onTick(id uint32) {
	if plugin := plugins[id]; plugin != nil {
		plugin.OnTick()
	}
}

//go:wasmexport llmlimit_on_drain
func onDrain(id uint32) {
	if plugin, ok := plugins[id].(Drainer); ok {
		plugin.OnDrain()
	}
}

//go:wasmexport proxy_on_http_call_response
func onAnswer(id, token, _, size, _ uint32) {
	if plugin, ok := plugins[id].(Caller); ok {
		plugin.OnAnswer(token, int(size))
	}
}

//go:wasmexport proxy_on_request_headers
func onRequestHeaders(id, count uint32, end bool) types.Action {
	return streams.get(id).OnHttpRequestHeaders(int(count), end)
}

//go:wasmexport proxy_on_request_body
func onRequestBody(id, size uint32, end bool) types.Action {
	return streams.get(id).OnHttpRequestBody(int(size), end)
}

//go:wasmexport proxy_on_request_trailers
func onRequestTrailers(id, count uint32) types.Action {
	return streams.get(id).OnHttpRequestTrailers(int(count))
}

//go:wasmexport proxy_on_response_headers
func onResponseHeaders(id, count uint32, end bool) types.Action {
	return streams.get(id).OnHttpResponseHeaders(int(count), end)
}

//go:wasmexport proxy_on_response_body
func onResponseBody(id, size uint32, end bool) types.Action {
	return streams.get(id).OnHttpResponseBody(int(size), end)
}

//go:wasmexport proxy_on_response_trailers
func onResponseTrailers(id, count uint32) types.Action {
	return streams.get(id).OnHttpResponseTrailers(int(count))
}

//go:wasmexport proxy_on_log
func onLog(id uint32) { streams.get(id).OnHttpStreamDone() }

// There is no proxy_on_done, which would cost every stream a callback: nothing here asks for more time.
//
//go:wasmexport proxy_on_delete
func onDelete(id uint32) {
	if streams.remove(id) {
		return
	}
	if plugin := plugins[id]; plugin != nil {
		plugin.OnPluginDone()
		delete(plugins, id)
	}
}
