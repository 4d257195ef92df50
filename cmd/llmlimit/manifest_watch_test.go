package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWatchWritesOnlyTheInstanceWithThePolicy(t *testing.T) {
	file := filepath.Join(t.TempDir(), "filter.yaml")
	documents, _ := printManifest(t, "limits: [{name: a, rpm: 7}]", "envoy", "--fragments", "--install=pair", "--watch", file)
	if at(documents, "0.http_filters.0.typed_config") == nil || at(documents, "0.node.id") == nil ||
		at(documents, "0.http_filters.1.config_discovery.config_source.path_config_source.path") != file {
		t.Errorf("the fragments are %v", documents)
	}
	watched, _ := os.ReadFile(file)
	resource := at(decodeYAML(t, string(watched)), "resources.0")
	if config, _ := at(resource, "typed_config.config.configuration.value").(string); !strings.Contains(config, `"rpm":7`) || at(resource, "name") != at(documents, "0.http_filters.1.name") {
		t.Errorf("the file has:\n%s", watched)
	}
	if entries, _ := os.ReadDir(filepath.Dir(file)); len(entries) != 1 {
		t.Errorf("the folder has %v", entries)
	}
}

func TestWatchHarmsNoOtherFile(t *testing.T) {
	const limits = "limits: [{name: a, rpm: 7}]"
	t.Chdir(dirWith(t, "limits.yaml", limits))
	if err := os.Mkdir("folder.yaml", 0o700); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{"limits.yaml": "would overwrite", "folder.yaml": "not a file", "absent/a.yaml": "no such file", "a.json": "ends in .yaml"} {
		out, _, err := runCommand(t, "", "manifest", "envoy", "--config=limits.yaml", "--watch", file)
		if err == nil || out != "" || !strings.Contains(err.Error(), want) {
			t.Errorf("--watch %s gives %v, want %q", file, err, want)
		}
	}
	if text, _ := os.ReadFile("limits.yaml"); string(text) != limits {
		t.Errorf("the configuration is now %q", text)
	}
	output, err := os.Create("llm.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	if err := replaceWatched("llm.yaml", nil, output); err == nil || !strings.Contains(err.Error(), "two files") {
		t.Errorf("watching the output gives %v", err)
	}
}
