// Package statefile keeps the counts of `llmlimit serve` across a restart.
package statefile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/llmlimit/llmlimit/internal/atomicfile"
)

// File is a state file that this process has locked. It is not safe for concurrent use.
type File struct {
	Contents *Contents

	path   string
	lock   *flock.Flock
	buffer []byte
}

// Open locks a file and reads it. One that does not exist is empty, and is made by the first Save.
func Open(path string) (*File, error) {
	resolved, err := atomicfile.Resolve(path) // so that two names for one file share a lock
	if err != nil {
		return nil, fmt.Errorf("the state file: %w", err)
	}
	f := &File{path: resolved, lock: flock.New(resolved + ".lock")}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the state file: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the state file %s is in use by another llmlimit", path)
	}
	f.Contents, err = read(resolved)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the state file %s: %w. It has not been changed. To start with no counts, move it away", path, err), f.Close())
	}
	return f, nil
}

func read(path string) (*Contents, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &Contents{Data: map[string][]byte{}}, nil
	case err == nil && !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.ReadFile(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	return decode(file)
}

// Save replaces the file with one that has the changed keys' new values. If it fails, a later Save still writes them.
func (f *File) Save(changed map[string][]byte, uptime time.Duration, wall time.Time) error {
	c := f.Contents
	c.Uptime, c.Wall = uptime, wall
	maps.Copy(c.Data, changed)
	c.dropExpired()
	f.buffer = c.appendTo(f.buffer[:0])
	if err := atomicfile.Write(f.path, f.buffer, 0o600); err != nil {
		return fmt.Errorf("writing the state file: %w", err)
	}
	return nil
}

// Close gives up the lock.
func (f *File) Close() error { return f.lock.Unlock() }
