//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where files have no numeric owner.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
