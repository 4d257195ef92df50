package host

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"
)

// Config describes a host. The zero value runs llmlimit with an empty
// configuration on one worker.
type Config struct {
	// Module is the WebAssembly module. The default is the llmlimit.wasm beside
	// the program, or else a cached build by the installed Go toolchain.
	Module []byte
	// Plugin is the plugin configuration, as `llmlimit config` prints it.
	Plugin string
	// Env is the module's whole environment, from which pools read vendor keys.
	Env map[string]string
	// Install is how the filter is put in the chain.
	Install Install
	// Workers is the number of worker threads. The default is 1.
	Workers int
	// MainThread adds the VMs that Envoy runs besides the workers': one that is
	// configured and thrown away, and one that gets ticks but no requests. It
	// is off by default because each VM adds to the time that New takes.
	MainThread bool
	// BufferLimit is per_connection_buffer_limit_bytes. The default is Envoy's,
	// 1 MiB; Envoy Gateway's is 32 KiB.
	BufferLimit int
	// OnFailure is what new requests meet after a VM has died.
	OnFailure FailurePolicy
	// Properties answer proxy_get_property for every stream.
	Properties Properties
	// RateLimitService answers for the cluster that a fleet section names. The
	// default is one of the host's own, which makes it a fleet of one.
	RateLimitService *RateLimitService

	// Start is the wall clock's first reading. The default is the start of 2026.
	Start time.Time
	// Seed decides all randomness, the module's included.
	Seed uint64
	// Contention is the chance, from 0 to below 1, that a compare-and-swap finds
	// that another worker has just rewritten the value.
	Contention float64

	// OnLog is given each line that the module logs.
	OnLog func(Log)
	// OnProgress is told, in a few words, of a step that takes seconds and whose
	// result is cached: building the module, or compiling it to machine code.
	OnProgress func(step string)
}

// Install is a way to put the filter in Envoy's chain.
type Install uint8

const (
	// Flag is one instance with allow_on_headers_stop_iteration.
	Flag Install = iota
	// Pair is two instances without the flag, each in its own VM. They get the
	// configuration with "role" set to "holder" and, nearer the router, "reader".
	Pair
	// Single is one instance without the flag.
	Single
	// PairInOneVM is Pair where both have the same vm_config, and so share a VM.
	PairInOneVM
)

func (i Install) String() string {
	if i > PairInOneVM {
		return fmt.Sprintf("Install(%d)", uint8(i))
	}
	return [...]string{"flag", "pair", "single", "pair-in-one-vm"}[i]
}

// FailurePolicy is Envoy's failure_policy. Under each of them a stream in flight
// gets a 503 at its next callback, and a paused one stays paused.
type FailurePolicy uint8

const (
	// FailClosed makes the worker answer 503 from then on.
	FailClosed FailurePolicy = iota
	// FailOpen makes the worker skip the filter from then on.
	FailOpen
	// FailReload answers 503 until a request comes at least a second after the
	// VM was built, and then builds another.
	FailReload
)

const defaultBufferLimit = 1 << 20

// checked returns c with its defaults filled in.
func (c Config) checked() (Config, error) {
	switch {
	case c.Install > PairInOneVM:
		return c, fmt.Errorf("unknown install %d", c.Install)
	case c.OnFailure > FailReload:
		return c, fmt.Errorf("unknown failure policy %d", c.OnFailure)
	case c.Workers < 0 || c.BufferLimit < 0:
		return c, fmt.Errorf("workers (%d) and the buffer limit (%d) must not be negative", c.Workers, c.BufferLimit)
	case !(c.Contention >= 0 && c.Contention < 1):
		return c, fmt.Errorf("contention is %v, but must be from 0 to below 1", c.Contention)
	}
	c.Workers = max(c.Workers, 1)
	c.BufferLimit = cmp.Or(c.BufferLimit, defaultBufferLimit)
	if c.Start.IsZero() {
		c.Start = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return c, c.Properties.check()
}

// configurations returns one for each filter of the chain, the client's end first.
func (i Install) configurations(plugin string) ([][]byte, error) {
	if i == Flag || i == Single {
		return [][]byte{[]byte(plugin)}, nil
	}
	var members map[string]json.RawMessage
	if document := bytes.TrimSpace([]byte(plugin)); len(document) > 0 {
		if err := json.Unmarshal(document, &members); err != nil {
			return nil, fmt.Errorf("a pair's configuration must be a JSON object: %w", err)
		}
	}
	if members == nil {
		members = map[string]json.RawMessage{}
	}
	var pair [][]byte
	for _, role := range []string{`"holder"`, `"reader"`} {
		members["role"] = json.RawMessage(role)
		document, err := json.Marshal(members)
		if err != nil {
			return nil, err
		}
		pair = append(pair, document)
	}
	return pair, nil
}
