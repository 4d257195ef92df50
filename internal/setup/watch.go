package setup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// Watcher loads the sources again when their files change. It polls, which also
// sees an editor's rename and the swap of a mounted ConfigMap.
type Watcher struct {
	sources Sources
	// handled is the state of the files at the last load, and seen that at the last poll.
	handled, seen [sha256.Size]byte
}

// Watch notes the state of the files. Call it before Load, so that no change is missed.
func Watch(s Sources) *Watcher {
	w := &Watcher{sources: s}
	w.handled = w.state()
	w.seen = w.handled
	return w
}

// Run calls changed with each new load or its error, until ctx ends. first is what
// Load gave. A signal on now loads at once, whether or not a file has changed.
func (w *Watcher) Run(ctx context.Context, first *Loaded, now <-chan os.Signal, changed func(*Loaded, error)) {
	const interval = 500 * time.Millisecond
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-now:
			w.handled = w.state()
		case <-ticker.C:
			if !w.settledOnChange() {
				continue
			}
		}
		changed(w.load(first))
	}
}

// settledOnChange wants two equal polls, so as not to load a file that is half written.
func (w *Watcher) settledOnChange() bool {
	before := w.seen
	w.seen = w.state()
	if w.seen != before || w.seen == w.handled {
		return false
	}
	w.handled = w.seen
	return true
}

func (w *Watcher) load(first *Loaded) (*Loaded, error) {
	s := w.sources
	info, err := os.Stat(s.ConfigFile)
	switch {
	case s.ConfigFile == "-" || err == nil && !info.Mode().IsRegular(): // a pipe can be read only once
		s.ConfigFile, s.Stdin = "-", bytes.NewReader(first.JSON)
	case err == nil && info.Size() == 0: // as a failed "COMMAND > FILE" leaves it
		return nil, errors.New(s.ConfigFile + " is now empty: write {} in it to have no limits")
	}
	return Load(s)
}

// state is a digest of the configuration's text, and of the sizes and times of the policy's files.
func (w *Watcher) state() [sha256.Size]byte {
	sum := sha256.New()
	if info, err := os.Stat(w.sources.ConfigFile); err == nil && info.Mode().IsRegular() {
		text, err := textfile.Read(w.sources.ConfigFile, bytes.NewReader(nil), policy.MaxConfigSize)
		_, _ = fmt.Fprintln(sum, string(text), err)
	}
	if dir := w.sources.PolicyDir; dir != "" {
		names, err := compile.Files(os.DirFS(dir))
		_, _ = fmt.Fprintln(sum, err)
		for _, name := range names {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
				_, _ = fmt.Fprintln(sum, name, info.Size(), info.ModTime().UnixNano())
			}
		}
	}
	return [sha256.Size]byte(sum.Sum(nil))
}
