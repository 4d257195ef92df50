// Package setup turns a user's configuration file and policy directory into the
// plugin configuration. It links OPA, so the module must not import it.
package setup

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// Sources names the user's files. Each may be empty.
type Sources struct {
	// ConfigFile is YAML or JSON. "-" reads Stdin.
	ConfigFile string
	PolicyDir  string
	Stdin      io.Reader
	// KeepsState is as in policy.Config.
	KeepsState bool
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
	doc, err := ReadConfig(s.ConfigFile, s.Stdin)
	if err != nil {
		return nil, err
	}
	return LoadDocument(s, doc)
}

// LoadDocument is Load with doc in place of the configuration's file.
func LoadDocument(s Sources, doc *document.Document) (*Loaded, error) {
	compiled, err := compileDir(s.PolicyDir)
	if err != nil {
		return nil, err
	}
	return check(doc, compiled, s.KeepsState)
}

// Parse is Check for a configuration's text. Errors start with name.
func Parse(name string, text []byte, compiled *compile.Output) (*Loaded, error) {
	doc, err := textfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	return Check(doc, compiled)
}

// Check is Load for a configuration that has been read.
// A compiled policy, if not nil, replaces any plan in it.
func Check(doc *document.Document, compiled *compile.Output) (*Loaded, error) {
	return check(doc, compiled, false)
}

func check(doc *document.Document, compiled *compile.Output, keepsState bool) (*Loaded, error) {
	config, err := policy.ParseConfig([]byte(doc.JSON))
	if err != nil {
		return nil, doc.Locate(err)
	}
	config.KeepsState = keepsState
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
		return nil, doc.Locate(err)
	}
	warnings, err := checkLiterals(engine, compiled)
	if err != nil {
		return nil, err
	}
	unpooled, err := checkUpstreams(config, compiled)
	if err != nil {
		return nil, err
	}
	encoded, err := encode(config)
	if err != nil {
		return nil, err
	}
	return &Loaded{JSON: encoded, Config: config, Policy: compiled, Warnings: append(warnings, unpooled...)}, nil
}

// ReadConfig reads a configuration's file, or stdin for "-". No name gives an empty document.
func ReadConfig(name string, stdin io.Reader) (*document.Document, error) {
	if name == "" {
		return &document.Document{}, nil
	}
	if filepath.Ext(name) == ".rego" {
		return nil, fmt.Errorf("%s is Rego, not a configuration: give its directory to --policy", name)
	}
	text, err := textfile.Read(name, stdin, policy.MaxConfigSize)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return textfile.Parse(textfile.DisplayName(name), text)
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
