// Package suite is `llmlimit test`: it finds a project's cases and Rego tests, runs
// them, and reports. It links OPA, so the module must not import it.
package suite

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/cases"
)

// What a project's folder holds.
const policyFolder, casesFolder = "policy", "cases"

var (
	configNames = []string{"llmlimit.yaml", "llmlimit.yml", "llmlimit.json"}
	casesNames  = []string{casesFolder, "cases.yaml", "cases.yml", "cases.json", "cases.jsonl"}
)

// Options say what to test.
type Options struct {
	// Paths are files of cases, and folders of them or of projects. With none, the
	// current folder is the project.
	Paths []string
	// Given replaces what each project would supply.
	Given cases.Project
	// Filter, if not nil, chooses tests by name.
	Filter *regexp.Regexp
	Stdin  io.Reader
}

// Suite is tests that have been read and checked.
type Suite struct {
	Jobs []*cases.Job
	// Projects are those that supply a configuration or a policy, in order.
	Projects []cases.Project
	// Ignored are the folders that lie beside projects, and are not projects themselves.
	Ignored []string
	// Warnings are those of the projects' policies.
	Warnings []string

	options Options
	loader  *cases.Loader
	seen    map[string]bool
	faults  []error
}

// Find reads every test, and reports the first fault of each file.
func Find(o Options) (*Suite, error) {
	s := &Suite{options: o, loader: cases.NewLoader(o.Stdin), seen: map[string]bool{}}
	if len(o.Paths) == 0 {
		s.addProject(".")
	}
	for _, path := range o.Paths {
		s.addPath(path)
	}
	return s, errors.Join(s.faults...)
}

// FindProject returns the configuration and policy that apply to a file.
func FindProject(file string, given cases.Project) cases.Project {
	dir := filepath.Dir(file)
	if p := projectAt(dir); p != (cases.Project{}) {
		return overlay(given, p)
	}
	for absolute, _ := filepath.Abs(dir); absolute != filepath.Dir(absolute); absolute = filepath.Dir(absolute) {
		dir = filepath.Join(dir, "..")
		if p := projectAt(dir); filepath.Base(absolute) == casesFolder && p != (cases.Project{}) {
			return overlay(given, p)
		}
	}
	return overlay(given, projectAt("."))
}

func overlay(given, found cases.Project) cases.Project {
	return cases.Project{ConfigFile: cmp.Or(given.ConfigFile, found.ConfigFile), PolicyDir: cmp.Or(given.PolicyDir, found.PolicyDir)}
}

func existing(dir string, names []string) (paths []string) {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// projectAt takes a folder named policy for one only if it has Rego, or a configuration is beside it.
func projectAt(dir string) (p cases.Project) {
	if found := existing(dir, configNames); found != nil {
		p.ConfigFile = found[0]
	}
	entries, _ := os.ReadDir(filepath.Join(dir, policyFolder))
	isRego := func(e os.DirEntry) bool { return strings.EqualFold(filepath.Ext(e.Name()), ".rego") }
	if len(entries) > 0 && p.ConfigFile != "" || slices.ContainsFunc(entries, isRego) {
		p.PolicyDir = filepath.Join(dir, policyFolder)
	}
	return p
}

func isProject(dir string) bool {
	return projectAt(dir) != cases.Project{} || existing(dir, casesNames) != nil
}

func (s *Suite) fail(err error) {
	if !slices.ContainsFunc(s.faults, func(known error) bool { return known.Error() == err.Error() }) {
		s.faults = append(s.faults, err)
	}
}

func (s *Suite) addPath(path string) {
	before := len(s.seen) + len(s.Projects) + len(s.faults)
	switch info, err := os.Stat(path); {
	case path == "-" && s.options.Given.ConfigFile == "-":
		s.fail(errors.New("standard input cannot be both the cases and the configuration"))
	case strings.EqualFold(filepath.Ext(path), ".rego"):
		s.fail(fmt.Errorf("%s is Rego: give its directory to --policy", path))
	case path == "-" || err == nil && !info.IsDir():
		s.addFile(path, FindProject(path, s.options.Given))
	case err != nil:
		s.fail(err)
	default:
		s.addFolder(path, nil)
		if len(s.seen)+len(s.Projects)+len(s.faults) == before && !s.holds(path) {
			s.fail(fmt.Errorf("found no cases in %s; for Rego tests, give it to --policy", path))
		}
	}
}

// holds reports whether a file in the folder has been read already.
func (s *Suite) holds(dir string) bool {
	for file := range s.seen {
		if relative, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}

func (s *Suite) addProject(dir string) {
	if found := existing(dir, configNames); len(found) > 1 && s.options.Given.ConfigFile == "" {
		s.fail(fmt.Errorf("%s are both there: remove one, or choose with --config", strings.Join(found[:2], " and ")))
	}
	p := overlay(s.options.Given, projectAt(dir))
	if !s.use(p) {
		return
	}
	for _, path := range existing(dir, casesNames) {
		if filepath.Base(path) == casesFolder {
			s.addFolder(path, &p)
		} else {
			s.addFile(path, p)
		}
	}
}

// addFolder reads every file of cases, at any depth. within is their project, if it is known.
func (s *Suite) addFolder(dir string, within *cases.Project) {
	if projectAt(dir) != (cases.Project{}) {
		s.addProject(dir)
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		s.fail(err)
	}
	ofProjects := within == nil && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return isProject(filepath.Join(dir, e.Name())) })
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."), strings.HasPrefix(entry.Name(), "_"), s.isGiven(path):
		case entry.IsDir() && ofProjects && entry.Name() != casesFolder && !isProject(path):
			s.Ignored = append(s.Ignored, path)
		case entry.IsDir():
			s.addFolder(path, within)
		case !cases.IsFile(path):
		case within != nil:
			s.addFile(path, *within)
		default:
			s.addFile(path, FindProject(path, s.options.Given))
		}
	}
}

func (s *Suite) isGiven(path string) bool {
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc([]string{s.options.Given.ConfigFile, s.options.Given.PolicyDir}, func(given string) bool {
		other, err := os.Stat(given)
		return err == nil && os.SameFile(info, other)
	})
}

// use checks a project, even if no case runs against it.
func (s *Suite) use(p cases.Project) bool {
	loaded, err := s.loader.Load(p)
	if err != nil {
		s.fail(err)
		return false
	}
	if p != (cases.Project{}) && !slices.Contains(s.Projects, p) {
		s.Projects, s.Warnings = append(s.Projects, p), append(s.Warnings, loaded.Warnings...)
	}
	return true
}

func (s *Suite) addFile(path string, p cases.Project) {
	path = filepath.Clean(path)
	if s.seen[path] || !s.use(p) {
		return
	}
	s.seen[path] = true
	text, err := cases.ReadText(path, s.options.Stdin)
	var jobs []*cases.Job
	if err == nil {
		jobs, err = s.loader.Jobs(path, text, p, s.options.Filter)
	}
	if err != nil {
		s.fail(err)
	}
	s.Jobs = append(s.Jobs, jobs...)
}
