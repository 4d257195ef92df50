package document

import "strings"

// MaxNameLength bounds a safe name.
const MaxNameLength = 63

var keyFolder = strings.NewReplacer("_", "", "-", "", " ", "")

func foldName(name string) string { return keyFolder.Replace(strings.ToLower(name)) }

// FindName finds text among names, whatever its case and separators.
func FindName(text string, names []string) (string, bool) {
	folded := foldName(text)
	for _, name := range names {
		if foldName(name) == folded {
			return name, true
		}
	}
	return "", false
}

// Suggest ends a message about an unknown word with the nearest of names, or with all of them.
func Suggest(word string, names []string) string {
	var nearest []string
	least := min(len(word)/3, 2) + 1
	for _, name := range names {
		if len(word) > MaxNameLength {
			break
		}
		switch d := editDistance(foldName(word), foldName(name)); {
		case d < least:
			least, nearest = d, []string{name}
		case d == least && (nearest != nil || d < len(word)/2):
			nearest = append(nearest, name)
		}
	}
	if nearest == nil {
		return "; the choices are " + strings.Join(names, ", ")
	}
	return `; did you mean "` + strings.Join(nearest, `" or "`) + `"?`
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			change := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			d[i][j] = min(change, d[i-1][j]+1, d[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}

func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isLetter(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' }

func allDigits(text string) bool { return strings.TrimLeftFunc(text, isDigit) == "" }

// IsWord reports whether text is not empty and has only ASCII letters, digits and the extra characters.
func IsWord(text, extra string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !isLetter(r) && !isDigit(r) && !strings.ContainsRune(extra, r)
	})
}

// IsSafeName reports whether a name can stand unescaped in a header, a metric and a log.
func IsSafeName(name string) bool { return len(name) <= MaxNameLength && IsWord(name, "-_.") }
