package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/module"
)

// setup is a way to run a proxy.
type setup struct {
	name, about string
	kind        kind
	start       func(p *proxy) error
	// compared setups are run by default.
	compared bool
}

type kind int

const (
	reference kind = iota
	// unlimited and limited are llmlimit, without and with limits.
	unlimited
	limited
	peer
)

var setups = []setup{
	{"none", "no filter", reference, inEnvoy(1, func(*proxy) (rig.Listener, error) { return rig.Listener{}, nil }), true},
	{"empty", "an empty Go filter", reference, inEnvoy(1, emptyFilter), true},
	{"llmlimit", "an empty configuration", unlimited, inEnvoy(1, llmlimit(rig.Flag, nil)), true},
	{"llmlimit-limits", "a request and a token limit for each key and model", limited, inEnvoy(1, llmlimit(rig.Flag, limits(0))), true},
	{"pair", "those limits in a holder and a reader", limited, inEnvoy(1, llmlimit(rig.Pair, limits(0))), false},
	{"single", "those limits in one instance without the flag", limited, inEnvoy(1, llmlimit(rig.Single, limits(0))), false},
	{"policy", "those limits and a custom policy", limited, inEnvoy(1, customPolicy), false},
	{"books", "those limits, prices, a budget and the status", limited, inEnvoy(1, llmlimit(rig.Flag, books())), false},
	{"pool", "those limits, and a pool that renames the model", limited, inEnvoy(1, pooled), false},
	{"100-limits", "those limits among 100", limited, inEnvoy(1, llmlimit(rig.Flag, limits(100))), false},
	{"1000-limits", "those limits among 1,000", limited, inEnvoy(1, llmlimit(rig.Flag, limits(1000))), false},
	{"100-patterns", "those limits among 100 that match by a pattern", limited, inEnvoy(1, llmlimit(rig.Flag, patterns(100))), false},
	{"1000-patterns", "those limits among 1,000 that match by a pattern", limited, inEnvoy(1, llmlimit(rig.Flag, patterns(1000))), false},
	{"two-workers", "those limits on two workers, which share each key", limited, inEnvoy(2, llmlimit(rig.Flag, limits(0))), false},
	{"serve", "those limits in llmlimit serve", limited, inServe(limits(0)), false},
	{"serve-books", "books in llmlimit serve", limited, inServe(books()), false},
	{"serve-state", "the same with --state", limited, func(p *proxy) error { return inServe(books(), "--state", filepath.Join(p.dir, "state"))(p) }, false},
	{"tokens", "json_to_metadata, sse_to_metadata, the rate limit service and Redis", peer, inEnvoy(1, metadataPeer), true},
	{"tokens-ai", "ai_protocol_manager, Lua, the rate limit service and Redis", peer, inEnvoy(1, protocolManagerPeer), true},
}

// runs reports whether the setup has a part in a call.
func (s setup) runs(c call) bool {
	return (s.kind != peer || c.compared) && (c.refusedBy != "local" || s.kind == limited)
}

// limits returns a configuration with limits that are never reached, one that is at
// once, and as many more for other keys and models as make up the count.
func limits(count int) rig.Object {
	list := []rig.Object{
		{"name": "bench", "per": []string{"key", "model"}, "rpm": 100_000_000, "tpm": 100_000_000_000},
		{"name": spentModel, "match": rig.Object{"model": spentModel}, "per": []string{}, "rpd": 1},
	}
	for i := len(list); i < count; i++ {
		name := fmt.Sprint("limit-", i)
		match := rig.Object{"model": name}
		if i%2 == 0 {
			match = rig.Object{"key": fmt.Sprintf("sha256:%016x", i)}
		}
		list = append(list, rig.Object{"name": name, "match": match, "rpm": 60})
	}
	return rig.Object{"limits": list}
}

func books() rig.Object {
	list, _ := limits(0)["limits"].([]rig.Object)
	return rig.Object{
		"status": rig.Object{"keys": "sha256:0000000000000000"}, "prices": rig.Object{"*": rig.Object{"input": 0.001, "output": 0.001}},
		"limits": append(list, rig.Object{"name": "money", "budget": rig.Object{"month": 1e6}, "scope": "proxy"}),
	}
}

func pooled(p *proxy) (rig.Listener, error) {
	var upstreams []rig.Object
	for _, name := range []string{"a", "b", "c"} {
		upstreams = append(upstreams, rig.Object{"name": name, "url": "https://" + openAI + "/v1", "model": "gpt-4o-" + name})
	}
	return llmlimit(rig.Flag, rig.With(limits(0), rig.Object{"pools": []rig.Object{{"name": "all", "upstreams": upstreams}}}))(p)
}

// patterns is limits with others that no index can rule out, so that each call tries them all.
func patterns(count int) rig.Object {
	list, _ := limits(0)["limits"].([]rig.Object)
	for i := len(list); i < count; i++ {
		match := rig.Object{"tenant": fmt.Sprintf("team%d-*", i)}
		if i%2 == 0 {
			match = rig.Object{"path": fmt.Sprintf("/team%d/*", i)}
		}
		list = append(list, rig.Object{"name": fmt.Sprint("limit-", i), "match": match, "rpm": 60})
	}
	return rig.Object{"tenant": "header:x-call", "limits": list}
}

func emptyFilter(p *proxy) (rig.Listener, error) {
	wasm, err := module.Build(context.Background(), module.Options{Package: rig.Path("e2e", "bench", "empty")})
	if err != nil {
		return rig.Listener{}, err
	}
	file := filepath.Join(p.dir, "empty.wasm")
	return rig.Listener{Filters: []rig.Object{rig.Wasm(file, "empty", "", true)}}, os.WriteFile(file, wasm, 0o600)
}

func llmlimit(install rig.Install, config rig.Object) func(*proxy) (rig.Listener, error) {
	return func(*proxy) (rig.Listener, error) {
		return rig.Listener{Filters: install.Filters("llmlimit", config)}, nil
	}
}

func customPolicy(p *proxy) (rig.Listener, error) {
	file := filepath.Join(p.dir, "config.json")
	if err := os.WriteFile(file, []byte(rig.JSON(limits(0))), 0o600); err != nil {
		return rig.Listener{}, err
	}
	compiled, err := exec.Command(rig.Path("build", "llmlimit"), "config", "--config", file, "--policy", rig.Path("examples", "retry-policy", "policy")).Output()
	var config rig.Object
	if err == nil {
		err = json.Unmarshal(compiled, &config)
	}
	return rig.Listener{Filters: rig.Flag.Filters("llmlimit", config)}, err
}
