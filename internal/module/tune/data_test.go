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

// lookupTable is as Go's linker writes it: with no zeros, so with nothing for the first function.
func lookupTable(functions int) (segments []dataSegment) {
	for i := lookupCopies; i <= lookupCopies*(functions-1); i++ {
		number := binary.LittleEndian.AppendUint32(nil, uint32(i/lookupCopies))
		value := bytes.TrimLeft(number, "\x00")
		segments = append(segments, dataSegment{1000 + i*lookupSpacing + len(number) - len(value), bytes.TrimRight(value, "\x00")})
	}
	return segments
}

func TestThinningKeepsEachFunctionsFirstEntry(t *testing.T) {
	const functions = 600 // past 256, whose low byte is zero
	before, after := dataSegment{0, []byte{1}}, dataSegment{1 << 20, []byte("other data")}
	whole := slices.Concat([]dataSegment{before}, lookupTable(functions), []dataSegment{after})
	thin := thinLookupTable(whole, functions)
	image := memoryImage(thin)
	if len(thin) != functions+1 || image[0] != 1 || !bytes.HasSuffix(image, after.bytes) {
		t.Errorf("%d segments are left", len(thin))
	}
	for want := range functions {
		if got := binary.LittleEndian.Uint32(image[1000+want*lookupCopies*lookupSpacing:]); int(got) != want {
			t.Fatalf("function %d is found as %d", want, got)
		}
	}
	if len(thinLookupTable(whole, 2*functions)) != len(whole) {
		t.Error("a table for other functions was thinned")
	}
}
