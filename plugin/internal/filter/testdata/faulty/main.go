//go:build wasip1

// Command faulty is the filter with a fuse: after a request with the header x-fuse: N,
// the Nth thing that it asks of the host panics. With x-fuse: Store, so does every use
// of shared data.
package main

import (
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/filter"
)

type host struct {
	abi.Host
	fuse   int
	broken string
}

func init() { abi.Serve(filter.New(&host{Host: abi.NewHost()})) }

func main() {}

func (h *host) burn(step string) {
	if h.fuse--; h.fuse == 0 || step == h.broken {
		h.Host.Log(abi.LogInfo, "blown at "+step)
		panic("a secret of the call's")
	}
}

func (h *host) Headers(side abi.Side, buffer wire.Headers) wire.Headers {
	headers := h.Host.Headers(side, buffer)
	if fuse, found := headers.Lookup("x-fuse"); found {
		h.fuse, _ = strconv.Atoi(fuse)
		h.broken = fuse
	}
	h.burn("Headers")
	return headers
}

func (h *host) Uptime() time.Duration {
	h.burn("Clock")
	return h.Host.Uptime()
}

func (h *host) SetTick(period time.Duration) {
	h.burn("SetTick")
	h.Host.SetTick(period)
}

func (h *host) Get(key []byte) ([]byte, uint32, bool) {
	h.burn("Store")
	return h.Host.Get(key)
}

func (h *host) Swap(key, value []byte, version uint32) bool {
	h.burn("Store")
	return h.Host.Swap(key, value, version)
}

func (h *host) SetHeader(side abi.Side, name, value string) {
	h.burn("SetHeader")
	h.Host.SetHeader(side, name, value)
}

func (h *host) Body(side abi.Side, offset, size int) []byte {
	h.burn("Body")
	return h.Host.Body(side, offset, size)
}

func (h *host) ReplaceBody(side abi.Side, size int, body []byte) {
	h.burn("ReplaceBody")
	h.Host.ReplaceBody(side, size, body)
}

func (h *host) Resume(side abi.Side) {
	h.burn("Resume")
	h.Host.Resume(side)
}

func (h *host) Reply(status int, detail string, headers wire.Headers, body []byte) {
	h.burn("Reply")
	h.Host.Reply(status, detail, headers, body)
}

func (h *host) Property(path string) []byte {
	h.burn("Property")
	return h.Host.Property(path)
}

func (h *host) SetProperty(name, value string) {
	h.burn("SetProperty")
	h.Host.SetProperty(name, value)
}

func (h *host) AddToMetric(id uint32, delta int64) {
	h.burn("AddToMetric")
	h.Host.AddToMetric(id, delta)
}
