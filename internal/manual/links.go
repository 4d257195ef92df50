package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// BrokenLinks returns a Markdown file's links to files or headings that do not exist.
func BrokenLinks(file string) (broken []error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return []error{err}
	}
	for _, match := range link.FindAllStringSubmatch(string(text), -1) {
		target, anchor := file, match[2]
		if match[1] != "" {
			target = filepath.Join(filepath.Dir(file), match[1])
		}
		_, err := os.Stat(target)
		if err != nil || anchor != "" && !hasHeading(target, anchor) {
			broken = append(broken, fmt.Errorf("%s: the link %s leads nowhere", file, match[0][1:]))
		}
	}
	return broken
}

// hasHeading makes anchors as GitHub does.
func hasHeading(file, anchor string) bool {
	text, _ := os.ReadFile(file)
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(string(text), ""), -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
