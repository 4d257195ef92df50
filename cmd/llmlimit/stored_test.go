package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// Users keep what `llmlimit config` printed, and upgrade the module under it. Each folder
// has such output from one release. If this fails, fix the code: the files never change.
func TestWhatEarlierReleasesWroteStillRuns(t *testing.T) {
	files, _ := filepath.Glob("testdata/stored/*/*.json")
	if len(files) == 0 {
		t.Fatal("found no stored configurations")
	}
	for _, file := range files {
		text, readErr := os.ReadFile(file)
		out, _, err := runCommand(t, "", "config", file)
		var stored, read any
		if err = errors.Join(readErr, err, json.Unmarshal(text, &stored), json.Unmarshal([]byte(out), &read)); err != nil {
			t.Errorf("%s: %v", file, err)
		} else if !reflect.DeepEqual(read, stored) {
			t.Errorf("%s was read as %.2000s", file, out)
		}
		if filepath.Base(file) != "llmlimit.json" {
			continue
		}
		if report, err := reportOf(t, "", filepath.Dir(file)); err != nil {
			t.Error(report.Text(false))
		}
	}
}

func TestExplainsACompiledPolicy(t *testing.T) {
	out, _, err := runCommand(t, "", "explain", "testdata/stored/0.1/cases.yaml", "--run", "^retry$")
	if err != nil {
		t.Fatal(err)
	}
	wantParts(t, out, "custom.rego:18", "already compiled", "its status, codes and message mean")
}
