package module

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/llmlimit/llmlimit"
)

const versionVariable = "github.com/llmlimit/llmlimit/plugin/internal/telemetry.Version"

// Release is the version in the names of the archives, such as 1.2.0.
func Release() string { return strings.TrimSpace(llmlimit.Release) }

// Version is the release and a digest of the filter's source, such as 1.2.0+5d41402a.
// It owes nothing to git, so a clone, an archive and `go install` agree on it, and the
// digest tells builds between releases apart.
func Version() string { return version() }

var version = sync.OnceValue(func() string {
	digest, _ := sourceDigest(llmlimit.Source) // embedded files can always be read
	return Release() + "+" + digest[:8]
})

// sourceDigest covers all but tests and their data.
func sourceDigest(source fs.FS) (string, error) {
	sum := sha256.New()
	err := fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == "testdata":
			return fs.SkipDir
		case entry.IsDir() || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		content, err := fs.ReadFile(source, path)
		_, _ = fmt.Fprintln(sum, path, len(content))
		sum.Write(content)
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
