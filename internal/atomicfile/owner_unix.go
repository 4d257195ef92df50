//go:build unix

package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

func keepOwner(f *os.File, old fs.FileInfo) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	has, wants := info.Sys().(*syscall.Stat_t), old.Sys().(*syscall.Stat_t)
	if has.Uid == wants.Uid && has.Gid == wants.Gid { // some file systems refuse every chown
		return nil
	}
	err = f.Chown(int(wants.Uid), int(wants.Gid))
	if err != nil {
		return fmt.Errorf("%s was left as it is, since its owner and group (%d:%d) cannot be kept (%w): run this as that user and group, or as root",
			old.Name(), wants.Uid, wants.Gid, errors.Unwrap(err))
	}
	return nil
}
