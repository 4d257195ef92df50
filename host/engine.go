package host

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/llmlimit/llmlimit/internal/module"
	"github.com/llmlimit/llmlimit/internal/module/tune"
)

// engine is one module, compiled to machine code and linked to the host's
// functions. Every host in the process shares it.
type engine struct {
	wasm     []byte
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
}

var engines struct {
	sync.Mutex
	all     []*engine
	builtin *engine
}

// engineFor compiles a module once per process. nil stands for llmlimit.
func engineFor(ctx context.Context, wasm []byte, progress func(string)) (*engine, error) {
	if progress == nil {
		progress = func(string) {}
	}
	engines.Lock()
	defer engines.Unlock()
	if wasm != nil {
		return findOrCompile(ctx, wasm, progress)
	}
	if engines.builtin != nil {
		return engines.builtin, nil
	}
	wasm, err := module.Find(ctx, func() { progress("building " + module.FileName) })
	if err == nil {
		engines.builtin, err = findOrCompile(ctx, wasm, progress)
	}
	return engines.builtin, err
}

func findOrCompile(ctx context.Context, wasm []byte, progress func(string)) (*engine, error) {
	for _, e := range engines.all {
		if slices.Equal(e.wasm, wasm) {
			return e, nil
		}
	}
	sum := sha256.Sum256(wasm)
	cacheDir := module.CacheEntry("compiled", hex.EncodeToString(sum[:16]))
	cached := holdsCompilation(cacheDir)
	if !cached {
		progress("compiling the module to machine code")
	}
	e, err := compile(ctx, wasm, cacheDir)
	if err != nil && cacheDir != "" && ctx.Err() == nil {
		// The cache may be damaged or unwritable, which this shows by doing without.
		if e, err = compile(ctx, wasm, ""); err == nil && cached {
			_ = os.RemoveAll(cacheDir)
		}
	}
	if err == nil {
		err = e.link(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("load the module: %w", err)
	}
	engines.all = append(engines.all, e)
	return e, nil
}

// holdsCompilation looks in wazero's subdirectory for a finished file.
func holdsCompilation(cacheDir string) bool {
	if cacheDir == "" {
		return false
	}
	files, _ := filepath.Glob(filepath.Join(cacheDir, "*", "*"))
	return slices.ContainsFunc(files, func(name string) bool { return filepath.Ext(name) == "" })
}

// maxMemoryPages is Envoy's 1 GiB for each VM.
const maxMemoryPages = 1 << 14

func compile(ctx context.Context, wasm []byte, cacheDir string) (*engine, error) {
	config := wazero.NewRuntimeConfig().WithMemoryLimitPages(maxMemoryPages).WithDebugInfoEnabled(false)
	if cacheDir != "" {
		if cache, err := wazero.NewCompilationCacheWithDir(cacheDir); err == nil {
			config = config.WithCompilationCache(cache)
		}
	}
	e := &engine{wasm: slices.Clone(wasm), runtime: wazero.NewRuntimeWithConfig(ctx, config)}
	var err error
	e.compiled, err = e.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), tune.MergeData(wasm))
	if err != nil {
		return nil, errors.Join(err, e.runtime.Close(ctx))
	}
	return e, nil
}

// phase is a part of a VM's life in which Envoy restricts what it may call.
type phase uint8

const (
	running phase = iota
	initialising
	allocating
)

// hostFunction is an import. Every one returns an i32, except proc_exit.
type hostFunction struct {
	params string // a letter for each: i is i32 and I is i64
	// allowed is the most restricted phase in which the function may be called.
	allowed phase
	call    func(v *vm, args []uint64) status
}

var importModules = map[string]map[string]hostFunction{"env": proxyFunctions, "wasi_snapshot_preview1": wasiFunctions}

func (e *engine) link(ctx context.Context) error {
	exports := e.compiled.ExportedFunctions()
	if exports["proxy_abi_version_0_2_0"] == nil && exports["proxy_abi_version_0_2_1"] == nil {
		return errors.New("it is not a proxy-wasm 0.2 module: it exports no proxy_abi_version_0_2_0 or _0_2_1")
	}
	for _, imported := range e.compiled.ImportedFunctions() {
		if from, name, _ := imported.Import(); importModules[from][name].call == nil {
			return fmt.Errorf("it imports %s.%s, which Envoy 1.33 to 1.38 does not supply", from, name)
		}
	}
	for from, functions := range importModules {
		builder := e.runtime.NewHostModuleBuilder(from)
		for name, f := range functions {
			results := []api.ValueType{api.ValueTypeI32}
			if name == "proc_exit" {
				results = nil
			}
			builder.NewFunctionBuilder().WithGoFunction(f.bind(name), f.paramTypes(), results).Export(name)
		}
		if _, err := builder.Instantiate(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f hostFunction) paramTypes() []api.ValueType {
	types := make([]api.ValueType, len(f.params))
	for i, letter := range f.params {
		types[i] = api.ValueTypeI32
		if letter == 'I' {
			types[i] = api.ValueTypeI64
		}
	}
	return types
}

// bind avoids wazero's reflection. A panic is how a host function traps.
func (f hostFunction) bind(name string) api.GoFunc {
	return func(ctx context.Context, stack []uint64) {
		v := ctx.(*vm)
		if v.phase > f.allowed {
			during := [...]string{initialising: "initialisation", allocating: "proxy_on_memory_allocate"}[v.phase]
			panic(fmt.Errorf("%s may not be called during %s", name, during))
		}
		for i := range len(f.params) {
			if f.params[i] == 'i' { // the upper half of an i32's slot is undefined
				stack[i] = uint64(uint32(stack[i]))
			}
		}
		stack[0] = uint64(f.call(v, stack))
	}
}
