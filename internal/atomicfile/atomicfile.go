// Package atomicfile replaces a file so that a reader, or a crash, finds all of the old one or all of the new.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Resolve follows symbolic links, also to a file that is yet to be made. Write would replace the link itself.
func Resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	target, err := os.Readlink(path)
	if err != nil {
		return filepath.Join(dir, filepath.Base(path)), nil //nolint:nilerr // it is no link
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	return Resolve(target)
}

// Write is for one writer at a time, to whom the file then belongs.
func Write(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, func(f *os.File) error { return f.Chmod(mode) })
}

// Replace is Write for someone else's file. It keeps the old one's owner, group and mode, or else changes nothing.
func Replace(path string, data []byte, old fs.FileInfo) error {
	return write(path, data, func(f *os.File) error { return errors.Join(keepOwner(f, old), f.Chmod(old.Mode().Perm())) })
}

func write(path string, data []byte, setAccess func(*os.File) error) error {
	// The name is fixed, so that kills leave no pile of these, and has the program's, so that it is no one else's file.
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".llmlimit-unfinished")
	_ = os.Remove(temporary) // if that fails, so does the next step
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, setAccess(f), f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	return nil
}
