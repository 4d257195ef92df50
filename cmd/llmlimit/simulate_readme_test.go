package main

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/manual"
)

var update = flag.Bool("update", false, "rewrite the README's simulated table and its picture")

// TestReadmeSimulation runs the command of the README's block that is marked
// <!-- run by: TestReadmeSimulation -->. The rest of the block must be its
// output, and the file after --svg its picture.
func TestReadmeSimulation(t *testing.T) {
	t.Chdir("../..")
	blocks := manual.Pages(t, ".")["README.md"].Blocks
	marked := slices.IndexFunc(blocks, func(b manual.Block) bool { return b.Marker == "run by" && b.Argument == t.Name() })
	if marked < 0 {
		t.Fatalf("README.md has no block after <!-- run by: %s -->", t.Name())
	}
	transcript := blocks[marked].Text
	command, _, _ := strings.Cut(transcript, "\n")
	args := strings.Fields(strings.TrimPrefix(command, "$ llmlimit "))
	svgArg := slices.Index(args, "--svg") + 1
	if svgArg == 0 || svgArg == len(args) {
		t.Fatalf("the block must start with $ llmlimit simulate WORKLOAD --svg FILE, not %q", command)
	}
	committedPicture, freshPicture := args[svgArg], filepath.Join(t.TempDir(), "fresh.svg")
	readme := readText(t, "README.md")
	if !strings.Contains(readme, "]("+committedPicture+")") {
		t.Errorf("README.md does not show %s", committedPicture)
	}
	if strings.Count(readme, transcript) != 1 {
		t.Fatal("the block must not be indented or repeated, or it cannot be rewritten")
	}

	args[svgArg] = freshPicture
	table, _, err := runCommand(t, "", args...)
	if err != nil {
		t.Fatal(err)
	}
	keepFresh(t, "README.md", strings.Replace(readme, transcript, command+"\n"+table, 1))
	keepFresh(t, committedPicture, readText(t, freshPicture))
}

// keepFresh fails unless the file holds the text. With -update it writes the text there first.
func keepFresh(t *testing.T, file, text string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readText(t, file) != text {
		t.Errorf("%s is stale: run go test ./cmd/llmlimit -run %s -update", file, t.Name())
	}
}

func readText(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
