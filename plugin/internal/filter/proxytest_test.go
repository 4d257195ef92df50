package filter_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/proxytest"
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/module"
)

// asCommand renames the export _initialize to _start, which is what the SDK's runner calls.
func asCommand(wasm []byte) []byte {
	const preamble, exportSection = 8, 7
	for at := preamble; ; {
		size, n := binary.Uvarint(wasm[at+1:])
		start := at + 1 + n
		end := start + int(size)
		if wasm[at] == exportSection {
			exports := bytes.Replace(wasm[start:end], []byte("\x0b_initialize"), []byte("\x06_start"), 1)
			return slices.Concat(wasm[:at+1], binary.AppendUvarint(nil, uint64(len(exports))), exports, wasm[end:])
		}
		at = end
	}
}

// sdkCall is a stream in the SDK's host. That host shows a body while its headers are paused.
type sdkCall struct {
	proxytest.HostEmulator
	id uint32
}

func sendThrough(emulator proxytest.HostEmulator, authority, path, key, body string) sdkCall {
	c := sdkCall{emulator, emulator.InitializeHttpContext()}
	c.CallOnRequestHeaders(c.id, pairs(":method", "POST", ":authority", authority, ":path", path, "authorization", "Bearer "+key, "accept-encoding", "br, gzip"), false)
	c.CallOnRequestBody(c.id, []byte(body), true)
	return c
}

func (c sdkCall) passed() bool {
	return c.GetCurrentHttpStreamAction(c.id) == types.ActionContinue && c.GetSentLocalResponse(c.id) == nil
}

// answer ends the call, and returns the headers that its client would get.
func (c sdkCall) answer(t *testing.T, status, body string, headers ...string) (seen host.Headers) {
	t.Helper()
	if !c.passed() {
		t.Fatalf("the request did not pass: %+v", c.GetSentLocalResponse(c.id))
	}
	c.CallOnResponseHeaders(c.id, pairs(append(headers, ":status", status)...), false)
	c.CallOnResponseBody(c.id, []byte(body), true)
	if !c.passed() || string(c.GetCurrentResponseBody(c.id)) != body {
		t.Errorf("the answer did not pass: %s", c.GetCurrentResponseBody(c.id))
	}
	for _, h := range c.GetCurrentResponseHeaders(c.id) { // they point into the module's memory
		seen = append(seen, [2]string{strings.Clone(h[0]), strings.Clone(h[1])})
	}
	c.CompleteHttpContext(c.id)
	return seen
}

// The released module must work in a host that was not written with it.
func TestUnderTheSDKsHost(t *testing.T) {
	wasm, err := module.Bytes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	vm, err := proxytest.NewWasmVMContext(asCommand(wasm))
	if err != nil {
		t.Fatal(err)
	}
	defer vm.Close()
	const config = `{"limits":[{"name":"l","tpd":1000},{"name":"one","match":{"model":"scarce"},"concurrency":1,"max_wait":"1m"}]}`
	emulator, reset := proxytest.NewHostEmulator(proxytest.NewEmulatorOption().WithVMContext(vm).WithPluginConfiguration([]byte(config)))
	defer reset()
	if emulator.StartPlugin() != types.OnPluginStartStatusOK {
		t.Fatal(emulator.GetErrorLogs())
	}
	call := func(key, model string) sdkCall {
		return sendThrough(emulator, "api.openai.com", "/v1/chat/completions", key, prompt(model, 5, `"max_tokens":5,`))
	}

	t.Run("other traffic", func(t *testing.T) {
		got := sendThrough(emulator, "shop.example", "/orders", "k", "{}").answer(t, "429", quotaBody, "retry-after", "1")
		expectHeaders(t, got, "retry-after", "1", "x-llmlimit-class", "")
	})
	t.Run("limit headers", func(t *testing.T) {
		c := sendThrough(emulator, "api.anthropic.com", "/v1/messages", "a", prompt("m", 5, ""))
		expectHeaders(t, c.GetCurrentRequestHeaders(c.id), "accept-encoding", "gzip")
		got := c.answer(t, "200", "{}", "anthropic-ratelimit-requests-limit", "50", "anthropic-ratelimit-requests-remaining", "49")
		expectHeaders(t, got, "x-ratelimit-limit-requests", "50", "x-ratelimit-remaining-requests", "49")
	})
	t.Run("a quota", func(t *testing.T) {
		got := call("b", "m").answer(t, "429", quotaBody, "retry-after", "1")
		expectHeaders(t, got, "x-llmlimit-class", "quota", "x-should-retry", "false", "retry-after", "")
	})
	t.Run("a throttle", func(t *testing.T) {
		got := call("c", "m").answer(t, "429", throttle("1.5s").Body)
		expectHeaders(t, got, "x-llmlimit-class", "throttle", "x-should-retry", "true", "retry-after-ms", "1500")
	})
	t.Run("a limit", func(t *testing.T) {
		call("d", "m").answer(t, "200", usage(900, 100).Body)
		c := call("d", "m")
		reply := c.GetSentLocalResponse(c.id)
		if reply == nil || reply.StatusCode != 429 {
			t.Fatalf("got %+v, want a refusal", reply)
		}
		expectHeaders(t, reply.Headers, "x-llmlimit-source", "local", "x-llmlimit-reason", "l:tpd")
	})
	t.Run("a wait", func(t *testing.T) {
		first, second := call("e", "scarce"), call("e", "scarce")
		emulator.Tick()
		if second.passed() || emulator.GetTickPeriod() == 0 {
			t.Fatal("the second call does not wait")
		}
		first.answer(t, "200", "{}")
		emulator.Tick()
		second.answer(t, "200", "{}")
	})
	if logs := emulator.GetErrorLogs(); logs != nil {
		t.Error(logs)
	}
}
