package tune

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tetratelabs/wazero"
)

// randomModule has a page of memory and data segments that may overlap.
func randomModule(random *rand.Rand) []byte {
	count := 2 + random.IntN(20)
	section := []byte{byte(count)}
	for range count {
		address, size := random.IntN(1<<13), random.IntN(100)
		section = append(section, 0, opI32Const, byte(address)|0x80, byte(address>>7), opEnd, byte(size))
		section = append(section, bytes.Repeat([]byte{byte(random.Uint32())}, size)...)
	}
	const start, memorySection, customSection = "\x00asm\x01\x00\x00\x00", "\x05\x03\x01\x00\x01", "\x00\x03\x01ab"
	return slices.Concat([]byte(start+memorySection), binary.AppendUvarint([]byte{dataSection}, uint64(len(section))), section, []byte(customSection))
}

func TestMergedDataGivesTheSameMemory(t *testing.T) {
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer func() { _ = runtime.Close(t.Context()) }()
	memory := func(wasm []byte) []byte {
		instance, err := runtime.Instantiate(t.Context(), wasm)
		if err != nil {
			t.Fatal(err)
		}
		all, _ := instance.Memory().Read(0, instance.Memory().Size())
		return all
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		wasm := randomModule(random)
		if merged := MergeData(wasm); bytes.Equal(merged, wasm) || !bytes.Equal(memory(merged), memory(wasm)) {
			t.Fatalf("%x became %x", wasm, merged)
		}
		if cut := wasm[:random.IntN(len(wasm)-5)]; !bytes.Equal(MergeData(cut), cut) {
			t.Fatalf("%x is cut short, and was changed", cut)
		}
	}
}

func FuzzMergeData(f *testing.F) {
	f.Add(randomModule(rand.New(rand.NewPCG(1, 1))))
	f.Fuzz(func(t *testing.T, wasm []byte) {
		if once := MergeData(wasm); !bytes.Equal(MergeData(once), once) {
			t.Errorf("merging %x twice changes it again", wasm)
		}
	})
}
