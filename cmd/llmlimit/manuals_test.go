package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/manual"
)

func readRepoFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestMain lets the pages run this test's own binary as llmlimit.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "llmlimit" {
		main()
		return
	}
	m.Run()
}

func TestManuals(t *testing.T) {
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for name, page := range manual.Pages(t, "../..") {
		t.Run(strings.TrimPrefix(name, "docs/"), func(t *testing.T) {
			if page.RunBy == "" {
				page.Run(t, manual.Options{Program: program})
			} else if err := page.HasTest(page.RunBy); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestPolicyManualIsTrue(t *testing.T) {
	page := readRepoFile(t, "docs/policy.md")
	table := func(heading string) (names []string) {
		_, rows, _ := strings.Cut(page, "\n| "+heading+" |")
		rows, _, _ = strings.Cut(rows, "\n\n")
		for _, match := range regexp.MustCompile("`([a-z][\\w.{},]+)`").FindAllStringSubmatch(rows, -1) {
			names = append(names, match[1])
		}
		if names == nil {
			t.Fatalf("no table starts with %s", heading)
		}
		return names
	}
	for heading, want := range map[string]bool{"Supported": true, "Refused": false} {
		for _, name := range table(heading) {
			if slices.Contains(eval.Builtins(), name) != want {
				t.Errorf("%s is wrongly under %s", name, heading)
			}
		}
	}

	type schema struct{ Properties map[string]schema }
	var input schema
	if err := json.Unmarshal([]byte(readRepoFile(t, "rego/schema/input.json")), &input); err != nil {
		t.Fatal(err)
	}
	documented := strings.FieldsFunc(strings.Join(table("Field"), ","), func(r rune) bool { return strings.ContainsRune(".{},", r) })
	for name, field := range input.Properties {
		for inner := range field.Properties {
			if !slices.Contains(documented, inner) {
				t.Errorf("the page lacks input.%s.%s", name, inner)
			}
		}
		if !slices.Contains(documented, name) {
			t.Errorf("the page lacks input.%s", name)
		}
	}
	if eval.DefaultMaxSteps != 1_000_000 || eval.DefaultMaxBytes != 8<<20 {
		t.Error("the page's budgets are out of date")
	}
}
