// Package override gives a tenant other figures for a while, by editing the user's configuration file.
package override

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/llmlimit/llmlimit/internal/atomicfile"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

// Request is one change to a file.
type Request struct {
	ConfigFile, PolicyDir string
	Limit, Tenant         string
	// Figures are such as "tpm=800k". With none, the tenant's expiring overrides are removed.
	Figures    []string
	Now, Until time.Time
}

// Result is what holds after a Request.
type Result struct {
	Limit, Tenant string
	// Schedule has the tenant's figures from now on, in turn. The last ones do not expire.
	Schedule []policy.Figures
	// Changed is false if the file was left alone.
	Changed bool
}

// Apply changes the file, unless the result would be invalid or differ in any other way.
func Apply(r Request) (*Result, error) {
	if len(r.Figures) > 0 && r.Until.Unix() <= r.Now.Unix() {
		return nil, fmt.Errorf("the override would end at %s, which is not in the future", formatTime(r.Until.Unix()))
	}
	path, err := atomicfile.Resolve(r.ConfigFile)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file that can be edited", r.ConfigFile)
	}
	// Two people may answer one incident. The lock is on the directory, as the file gets replaced.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	_ = lock.Lock() // not every file system has such locks
	defer func() { _ = lock.Close() }()

	text, err := textfile.Read(path, nil, policy.MaxConfigSize)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	edited, after, err := r.edit(text)
	if err != nil {
		return nil, err
	}
	result := &Result{after.limit.Name, after.tenant, after.schedule(r.Now.Unix()), !slices.Equal(text, edited)}
	if !result.Changed {
		return result, nil
	}
	err = atomicfile.Replace(path, edited, info)
	if err != nil {
		return nil, fmt.Errorf("writing the configuration: %w", err)
	}
	return result, nil
}

func (r Request) edit(text []byte) (edited []byte, after *target, err error) {
	before, err := r.load(text)
	if err != nil {
		return nil, nil, err
	}
	p, err := before.plan(r)
	if err != nil {
		return nil, nil, err
	}
	if len(p.add)+len(p.drop) == 0 {
		return text, before, nil
	}
	edited, err = rewrite(text, before, p)
	if err != nil {
		return nil, nil, r.unsafe(err)
	}
	after, err = r.load(edited)
	if err != nil {
		return nil, nil, fmt.Errorf("nothing was changed, as the result would be invalid: %w", err)
	}
	if !after.follows(before, p) {
		return nil, nil, r.unsafe(errors.New(`an anchor or "<<" shares that part with another`))
	}
	return edited, after, nil
}

func (r Request) unsafe(reason error) error {
	return fmt.Errorf("%s cannot be edited safely, as %w: change the overrides of %s by hand", r.ConfigFile, reason, r.Limit)
}

// load checks a text as `serve --state` would, which accepts the most.
func (r Request) load(text []byte) (*target, error) {
	doc, err := textfile.Parse(r.ConfigFile, text)
	if err != nil {
		return nil, err
	}
	loaded, err := setup.LoadDocument(setup.Sources{PolicyDir: r.PolicyDir, KeepsState: true}, doc)
	if err != nil {
		return nil, err
	}
	return findTarget(loaded.Config, r.Limit, r.Tenant)
}
