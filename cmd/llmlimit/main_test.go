package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/module"
	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/rego"
)

func runCommand(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, diagnostics bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&diagnostics)
	err = root.ExecuteContext(t.Context())
	return out.String(), diagnostics.String(), err
}

func dirWith(t *testing.T, name, text string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestCommandsPrint(t *testing.T) {
	file := filepath.Join(dirWith(t, "c.yaml", "Shadow: on\r\n"), "c.yaml")
	for _, tc := range []struct {
		stdin, want string
		args        []string
	}{
		{"", "{}\n", []string{"config"}},
		{"", "{\n  \"shadow\": true\n}\n", []string{"config", file}},
		{"", `"shadow": true`, []string{"config", "--config", file}},
		{"capacity: 1k", `"capacity": 1000`, []string{"config", "-"}},
		{"abc\n", "sha256:ba7816bf8f01cfea\n", []string{"key"}},
		{"", "llmlimit " + module.Version(), []string{"version"}},
		{"", "llmlimit config limits.yaml", []string{"--help"}},
	} {
		if out, diagnostics, err := runCommand(t, tc.stdin, tc.args...); err != nil || diagnostics != "" || !strings.Contains(out, tc.want) {
			t.Errorf("%v printed %q and %q, and returned %v; want %q", tc.args, out, diagnostics, err, tc.want)
		}
	}
}

func TestAnEmptyFileIsPointedOut(t *testing.T) {
	if out, diagnostics, err := runCommand(t, "", "config", "-"); out != "{}\n" || !strings.Contains(diagnostics, "is empty") || err != nil {
		t.Errorf("printed %q and %q, and returned %v", out, diagnostics, err)
	}
}

func TestCommandsRefuse(t *testing.T) {
	broken := dirWith(t, "mine.rego", "package llmlimit.custom\n\nretry := input.respone.status == 429\n")
	for want, args := range map[string][]string{
		"missing.yaml":                 {"config", "missing.yaml"},
		"empty value":                  {"config", ""},
		"not both":                     {"config", "a", "--config", "b"},
		"takes the directory":          {"config", "--policy", filepath.Join(broken, "mine.rego")},
		"mine.rego:3":                  {"config", "--policy", broken},
		"see `llmlimit config --help`": {"config", "--polcy"},
		"on standard input":            {"key", "sk-private"},
	} {
		out, _, err := runCommand(t, "", args...)
		if err == nil || out != "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%v printed %q and returned %v; want %q", args, out, err, want)
		}
	}
}

func TestConfigCarriesOnlyACustomPlan(t *testing.T) {
	original, err := rego.Files.ReadFile("waits.rego")
	if err != nil {
		t.Fatal(err)
	}
	if out, _, err := runCommand(t, "", "config", "--policy", dirWith(t, "a_test.rego", "package a_test\n\ntest_a := true\n")); out != "{}\n" || err != nil {
		t.Errorf("tests alone give %.80q, %v", out, err)
	}

	edited := string(original) + "\nunused_example := 1\n"
	out, diagnostics, err := runCommand(t, "", "config", "--policy", dirWith(t, "waits.rego", edited))
	if err != nil || !strings.Contains(diagnostics, "waits.rego replaces") {
		t.Fatalf("an edited copy gives %q, %v", diagnostics, err)
	}
	const override = "package llmlimit.custom\n\nretry := false\n"
	first, _, _ := runCommand(t, out, "config", "-", "--policy", dirWith(t, "mine.rego", override))
	if c, err := policy.ParseConfig([]byte(first)); err != nil || c.Plan == nil {
		t.Fatalf("an override gives %.80q, %v", first, err)
	}
	if second, _, _ := runCommand(t, "", "config", "--policy", dirWith(t, "mine.rego", override)); second != first {
		t.Error("one policy in two directories gives two outputs")
	}
	if again, _, _ := runCommand(t, first, "config", "-"); again != first {
		t.Error("the output does not give itself")
	}
}

func TestModuleWritesWebAssembly(t *testing.T) {
	file := filepath.Join(t.TempDir(), "out.wasm")
	if _, _, err := runCommand(t, "", "module", "-o", file); err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadFile(file)
	if err != nil || !bytes.HasPrefix(written, []byte("\x00asm")) {
		t.Fatalf("the file starts with %.4q: %v", written, err)
	}
	if out, _, err := runCommand(t, "", "module"); out != string(written) || err != nil {
		t.Errorf("standard output has %d bytes, and the file %d: %v", len(out), len(written), err)
	}
}
