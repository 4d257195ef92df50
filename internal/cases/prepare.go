package cases

import (
	"cmp"
	"encoding/json"
	"io"
	"regexp"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// Project names the configuration and the policy for cases that name none. Each may be empty.
type Project struct{ ConfigFile, PolicyDir string }

// Job is a case with its filter's configuration, ready to run.
type Job struct {
	*Case
	Loaded *setup.Loaded
	// Project is what the case uses, after its own settings.
	Project Project
	// Config is the configuration as it is written, in Project.ConfigFile.
	Config *document.Document
}

// Loader reads, compiles and checks each configuration and policy once.
type Loader struct {
	// stdin is read for a configuration file named "-".
	stdin    io.Reader
	files    map[string]*document.Document
	policies map[string]*compile.Output
	loaded   map[loadKey]*setup.Loaded
}

type loadKey struct{ json, policyDir string }

// NewLoader returns a loader that has read nothing yet.
func NewLoader(stdin io.Reader) *Loader {
	return &Loader{stdin, map[string]*document.Document{}, map[string]*compile.Output{}, map[loadKey]*setup.Loaded{}}
}

// Policy compiles a directory. It returns nil for "".
func (l *Loader) Policy(dir string) (*compile.Output, error) {
	if compiled := l.policies[dir]; compiled != nil || dir == "" {
		return compiled, nil
	}
	loaded, err := setup.Load(setup.Sources{PolicyDir: dir})
	if err != nil {
		return nil, err
	}
	l.policies[dir] = loaded.Policy
	return loaded.Policy, nil
}

// Load returns a project's own configuration.
func (l *Loader) Load(p Project) (*setup.Loaded, error) {
	if l.files[p.ConfigFile] == nil {
		config, err := setup.ReadConfig(p.ConfigFile, l.stdin)
		if err != nil {
			return nil, err
		}
		l.files[p.ConfigFile] = config
	}
	return l.check(l.files[p.ConfigFile], p.PolicyDir)
}

func (l *Loader) check(config *document.Document, policyDir string) (*setup.Loaded, error) {
	key := loadKey{config.JSON, policyDir}
	if loaded := l.loaded[key]; loaded != nil {
		return loaded, nil
	}
	compiled, err := l.Policy(policyDir)
	if err != nil {
		return nil, err
	}
	l.loaded[key], err = setup.Check(config, compiled)
	return l.loaded[key], err
}

// Prepare finds the filter that a case runs against.
func (l *Loader) Prepare(c *Case, p Project) (*Job, error) {
	j, err := l.newJob(c, p)
	if err != nil {
		return j, err
	}
	return j, cmp.Or(c.checkUpstreams(j.Loaded.Config), c.findProtocols(j.Loaded.Config))
}

func (l *Loader) newJob(c *Case, p Project) (*Job, error) {
	j := &Job{Case: c, Project: Project{cmp.Or(c.configFile, p.ConfigFile), cmp.Or(c.policyDir, p.PolicyDir)}}
	var err error
	if c.config != nil {
		j.Project.ConfigFile, j.Config = c.File, c.config
		j.Loaded, err = l.check(c.config, j.Project.PolicyDir)
		return j, err
	}
	j.Loaded, err = l.Load(j.Project)
	if err != nil && j.Project != p {
		err = c.Errorf("%w", err)
	}
	j.Config = l.files[j.Project.ConfigFile]
	return j, err
}

// withStreamErrors returns a plugin configuration under which an early error in a 200 gets a real status.
func withStreamErrors(plugin []byte) ([]byte, error) {
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(plugin, &keys); err != nil {
		return nil, err
	}
	keys["stream_errors"] = json.RawMessage(`"status"`)
	return json.Marshal(keys)
}

// Jobs reads a file's text, and prepares the cases whose names match filter, or all if it is nil.
func (l *Loader) Jobs(name string, text []byte, p Project, filter *regexp.Regexp) (jobs []*Job, err error) {
	all, err := Parse(textfile.DisplayName(name), text)
	for _, c := range all {
		if filter != nil && !filter.MatchString(c.Name) {
			continue
		}
		job, err := l.Prepare(c, p)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, err
}
