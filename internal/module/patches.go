package module

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// patch replaces one passage in a file of the installed Go standard library.
type patch struct {
	file, passage, replacement string
	// premise is other text in the file, without which the patch would be wrong.
	premise string
}

// cure keeps the runtime from throwing when WASI's poll_oneoff answers ENOSYS,
// as it does in Envoy before 1.39.
var cure = []patch{
	// Once any timer has existed, the scavenger's included, every collection
	// polls (golang/go issue 78513). The first subscription is only the clock's.
	{
		file:        "src/runtime/netpoll_wasip1.go",
		passage:     netpollStart,
		replacement: netpollStart + "\tif len(subs) <= 1 {\n\t\treturn gList{}, 0\n\t}\n",
		premise:     "subs = make([]subscription, 1,",
	},
	// A fatal panic sleeps before it prints, so a throw there would lose its message.
	{
		file:        "src/runtime/os_wasip1.go",
		passage:     `throw("wasi_snapshot_preview1.poll_oneoff")`,
		replacement: "return",
		premise:     "func usleep(",
	},
}

// unlimit keeps the collector working however much time it takes. Past half, Go stops making
// allocations help it, until its background workers or its scheduler look again. A module
// runs neither, so the collection would never end, and the heap would grow until the VM died.
var unlimit = patch{
	file:        "src/runtime/mgclimit.go",
	passage:     "limiting() bool {\n\treturn l.enabled.Load()",
	replacement: "limiting() bool {\n\treturn false",
	premise:     "var gcCPULimiter gcCPULimiterState",
}

// capCredit bounds what may be allocated between two steps of a collection. When Go has underestimated the
// work, one step earns up to 64 times the heap's room to grow, which its background workers would make harmless.
var capCredit = patch{
	file:        "src/runtime/mgcmark.go",
	passage:     creditForStep,
	replacement: creditForStep + "\tgp.gcAssistBytes = min(gp.gcAssistBytes, 256<<10)\n",
	premise:     "func gcAssistAlloc1(",
}

const creditForStep = "\tgp.gcAssistBytes += 1 + int64(assistBytesPerWork*float64(workDone))\n"

var patches = append(slices.Clip(cure), unlimit, capCredit)

const netpollStart = "func netpoll(delay int64) (gList, int32) {\n"

func (p patch) apply(goroot string) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(goroot, p.file))
	if err != nil {
		return nil, err
	}
	source := strings.ReplaceAll(string(content), "\r\n", "\n")
	for _, landmark := range []string{p.passage, p.premise} {
		if strings.Count(source, landmark) != 1 {
			return nil, fmt.Errorf("expected exactly one %q", strings.TrimSpace(landmark))
		}
	}
	return []byte(strings.Replace(source, p.passage, p.replacement, 1)), nil
}

// writeOverlay returns the name of a file in scratch for `go build -overlay`.
func (t *toolchain) writeOverlay(scratch string) (string, error) {
	replace := map[string]string{}
	for _, p := range patches {
		cured, err := p.apply(t.GOROOT)
		if err != nil {
			return "", fmt.Errorf("a change that the module needs in Envoy does not fit %s of %s (%w); %s", p.file, t.GOVERSION, err, useNamedGo)
		}
		replacement := filepath.Join(scratch, filepath.Base(p.file))
		if err := os.WriteFile(replacement, cured, 0o600); err != nil {
			return "", err
		}
		replace[filepath.Join(t.GOROOT, p.file)] = replacement
	}
	document, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(scratch, "overlay.json")
	return overlay, os.WriteFile(overlay, document, 0o600)
}
