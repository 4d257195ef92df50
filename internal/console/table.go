package console

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// table leaves out the columns in which no row has anything.
type table struct {
	headings []string
	rows     []row
}

type row struct {
	// score orders the rows, highest first.
	score float64
	cells []string
}

func (t *table) add(score float64, cells ...string) { t.rows = append(t.rows, row{score, cells}) }

// write shows up to most rows, or all if that is 0, and returns how many it has left out.
func (t *table) write(out io.Writer, most int) (leftOut int) {
	if len(t.rows) == 0 {
		return 0
	}
	slices.SortStableFunc(t.rows, func(a, b row) int { return cmp.Compare(b.score, a.score) })
	shown := t.rows
	if most > 0 {
		shown = shown[:min(len(shown), most)]
	}
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, r := range append([]row{{cells: t.headings}}, shown...) {
		for column, cell := range r.cells {
			if slices.ContainsFunc(shown, func(other row) bool { return other.cells[column] != "" }) {
				_, _ = fmt.Fprint(w, printable(cell), "\t")
			}
		}
		_, _ = fmt.Fprintln(w)
	}
	_ = w.Flush() // into memory
	_, _ = fmt.Fprintln(out)
	for line := range strings.Lines(aligned.String()) {
		_, _ = fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return len(t.rows) - len(shown)
}

// printable keeps a caller's text from moving the cursor or starting a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}
