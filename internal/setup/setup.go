// Package setup turns a user's configuration file and policy directory into the
// plugin configuration. It links OPA, so the module must not import it.
package setup

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// Sources names the user's files. Each may be empty.
type Sources struct {
	// ConfigFile is YAML or JSON. "-" reads Stdin.
	ConfigFile string
	PolicyDir  string
	Stdin      io.Reader
}

// Loaded is a configuration that the module will accept.
type Loaded struct {
	// JSON is the plugin configuration. Equal sources give equal bytes.
	JSON   []byte
	Config *policy.Config
	// Policy is nil if no directory was given.
	Policy *compile.Output
	// Warnings name the rules that are sure to fail whenever they apply.
	Warnings []string
}

// Load reads, compiles and checks the sources as the module would on loading them.
func Load(s Sources) (*Loaded, error) {
	text, err := s.readConfig()
	if err != nil {
		return nil, err
	}
	compiled, err := compileDir(s.PolicyDir)
	if err != nil {
		return nil, err
	}
	name := s.ConfigFile
	if name == "-" {
		name = "standard input"
	}
	return Parse(name, text, compiled)
}

// Parse is Load for a configuration that is already in memory. Errors start with name.
// A compiled policy, if not nil, replaces any plan in the text.
func Parse(name string, text []byte, compiled *compile.Output) (*Loaded, error) {
	doc, err := toJSON(text)
	if err != nil {
		return nil, locate(name, nil, err)
	}
	config, err := policy.ParseConfig(doc.json)
	if err != nil {
		return nil, locate(name, doc, err)
	}
	if compiled != nil {
		config.Plan = compiled.Plan
	}
	if policy.IsBuiltinPlan(config.Plan) {
		config.Plan = nil
	}
	engine, err := policy.NewEngine(config, nil)
	if err == nil {
		err = engine.FutilePattern()
	}
	if err != nil {
		return nil, locate(name, doc, err)
	}
	warnings, err := checkLiterals(engine, compiled)
	if err != nil {
		return nil, err
	}
	encoded, err := encode(config)
	if err != nil {
		return nil, err
	}
	return &Loaded{JSON: encoded, Config: config, Policy: compiled, Warnings: warnings}, nil
}

// Read reads another of the user's YAML or JSON files by the rules of a
// configuration. Its error starts with name and the line.
func Read(name string, text []byte, read func(policy.Node)) error {
	doc, err := toJSON(text)
	if err == nil {
		err = policy.Read(doc.json, read)
	}
	if err != nil {
		return locate(name, doc, err)
	}
	return nil
}

func (s Sources) readConfig() ([]byte, error) {
	if s.ConfigFile == "" {
		return nil, nil
	}
	if filepath.Ext(s.ConfigFile) == ".rego" {
		return nil, fmt.Errorf("%s is Rego, not a configuration: give its directory to --policy", s.ConfigFile)
	}
	from := s.Stdin
	if s.ConfigFile != "-" {
		file, err := os.Open(s.ConfigFile)
		if err != nil {
			return nil, fmt.Errorf("reading the configuration: %w", err)
		}
		defer func() { _ = file.Close() }()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(from, policy.MaxConfigSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	if len(text) > policy.MaxConfigSize {
		return nil, fmt.Errorf("%s: the configuration is larger than %d MiB", s.ConfigFile, policy.MaxConfigSize>>20)
	}
	return text, nil
}

func compileDir(dir string) (*compile.Output, error) {
	if dir == "" {
		return nil, nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: --policy takes the directory that holds it", dir)
	}
	compiled, err := compile.Policy(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("the policy in %s: %w", dir, err)
	}
	return compiled, nil
}

// locate starts an error with the file's name and, where it is known, the line.
func locate(name string, doc *document, err error) error {
	var syntax *lineError
	var field *policy.ConfigError
	line := 0
	if errors.As(err, &syntax) {
		line = syntax.line
	} else if errors.As(err, &field) && field.Offset > 0 {
		line = doc.line(field.Offset)
	}
	switch {
	case name == "":
		return err
	case line == 0:
		return fmt.Errorf("%s: %w", name, err)
	}
	return fmt.Errorf("%s:%d: %w", name, line, err)
}

func encode(config *policy.Config) ([]byte, error) {
	keys := config.Document()
	if config.Plan != nil {
		keys["policy"] = base64.StdEncoding.EncodeToString(config.Plan)
	}
	var out bytes.Buffer
	for _, indent := range []string{"  ", ""} {
		out.Reset()
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", indent)
		if err := encoder.Encode(keys); err != nil {
			return nil, fmt.Errorf("writing the configuration: %w", err)
		}
		if out.Len() <= policy.MaxConfigSize {
			return out.Bytes(), nil
		}
	}
	return nil, fmt.Errorf("with its policy the configuration is larger than %d MiB", policy.MaxConfigSize>>20)
}
