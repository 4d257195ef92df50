package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/llmlimit/llmlimit/internal/manifest"
)

// replaceWatched moves the new content into place. Envoy notices only a move, and never reads half a file.
func replaceWatched(path string, content []byte, stdout io.Writer) error {
	mode, err := checkWatched(path, stdout)
	if err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".llmlimit-*")
	if err != nil {
		return fmt.Errorf("--watch: %w", err)
	}
	defer os.Remove(next.Name())
	_, err = next.Write(content)
	err = errors.Join(err, next.Chmod(mode), next.Close())
	if err == nil {
		err = os.Rename(next.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("--watch: %w", err)
	}
	return nil
}

// checkWatched refuses to replace a file that has another use, and returns the permissions for the new one.
func checkWatched(path string, stdout io.Writer) (fs.FileMode, error) {
	existing, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0o644, nil // Envoy often runs as another user
	}
	if err != nil {
		return 0, fmt.Errorf("--watch: %w", err)
	}
	if out, isFile := stdout.(*os.File); isFile {
		if info, err := out.Stat(); err == nil && os.SameFile(info, existing) {
			return 0, fmt.Errorf("--watch %s is also where the output goes: Envoy needs two files", path)
		}
	}
	if !existing.Mode().IsRegular() {
		return 0, fmt.Errorf("--watch %s is not a file", path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("--watch: %w", err)
	}
	if len(content) > 0 && !bytes.HasPrefix(content, []byte(manifest.WatchedMark)) {
		return 0, fmt.Errorf("--watch would overwrite %s, which it did not write: name a new file", path)
	}
	return existing.Mode().Perm(), nil
}
