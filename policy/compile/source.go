package compile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/rego"
)

// BuiltinPrefix starts the name of a built-in file in errors and traces.
const BuiltinPrefix = "builtin:"

// maxFileBytes bounds each Rego or data file. The plan has to fit in a plugin's
// configuration, which Kubernetes holds to about a third of this.
const maxFileBytes = 4 << 20

func isRego(name string) bool { return strings.EqualFold(path.Ext(name), ".rego") }

func isTest(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_test.rego") }

// readPolicy fills all of an Output but its Plan.
func readPolicy(dir fs.FS) (*Output, error) {
	out := &Output{Modules: map[string]*ast.Module{}, Data: map[string]any{}}
	if dir != nil {
		if err := out.readDirectory(dir); err != nil {
			return nil, err
		}
	}
	own := map[string]*ast.Module{}
	for name, module := range out.Modules {
		own[strings.ToLower(name)] = module
	}
	builtins, err := fs.Glob(rego.Files, "*.rego")
	for _, name := range slices.DeleteFunc(builtins, isTest) {
		err = errors.Join(err, out.readModule(rego.Files, name, BuiltinPrefix+name))
		if builtin := out.Modules[BuiltinPrefix+name]; builtin != nil && own[name] != nil {
			delete(out.Modules, BuiltinPrefix+name)
			out.Replaced = append(out.Replaced, name)
			err = errors.Join(err, checkReplacement(own[name].Package, builtin.Package))
		}
	}
	return out, err
}

// checkReplacement refuses a file that has a built-in file's name only by chance.
func checkReplacement(own, builtin *ast.Package) error {
	if own.Equal(builtin) {
		return nil
	}
	return explain(ast.Errors{ast.NewError(ast.CompileErr, own.Location,
		"a file of this name replaces a built-in one, which has %s: rename the file", builtin)})
}

func (out *Output) readDirectory(dir fs.FS) error {
	names, err := Files(dir)
	for _, name := range names {
		if isRego(name) {
			err = errors.Join(err, out.readModule(dir, name, name))
		} else {
			err = errors.Join(err, out.readData(dir, name))
		}
	}
	return err
}

// Files lists a policy's Rego and data files. It follows links, and skips hidden names:
// version control, editors' files, and the second copy of everything that a mounted
// ConfigMap keeps.
func Files(dir fs.FS) ([]string, error) {
	names, err := filesUnder(dir, ".", nil)
	if err != nil {
		return nil, fmt.Errorf("reading the policy directory: %w", err)
	}
	return names, nil
}

func filesUnder(dir fs.FS, name string, parents []fs.FileInfo) (names []string, err error) {
	info, err := fs.Stat(dir, name)
	switch wanted := isRego(name) || isData(name); {
	case err != nil && (wanted || parents == nil):
		return nil, err
	case err != nil || !info.IsDir() && !wanted:
		return nil, nil
	case !info.IsDir():
		return []string{name}, nil
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		return nil, fmt.Errorf("%s links to a folder that holds it", name)
	}
	entries, err := fs.ReadDir(dir, name)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") {
			var more []string
			more, err = filesUnder(dir, path.Join(name, entry.Name()), append(parents, info))
			names = append(names, more...)
		}
	}
	return names, err
}

func (out *Output) readModule(dir fs.FS, name, shownAs string) error {
	saved, err := readFile(dir, name)
	if err != nil {
		return err
	}
	if !utf8.Valid(saved) || bytes.IndexByte(saved, 0) >= 0 {
		return fmt.Errorf("%s: the file is not UTF-8 (it may be UTF-16 or Latin-1): save it as UTF-8", name)
	}
	text := textfile.Normalize(saved) // so that a policy compiles to the same bytes wherever it was saved
	if strings.TrimSpace(text) == "" {
		return fmt.Errorf("%s:1: the file is empty: a Rego file starts with a package line", shownAs)
	}
	module, err := ast.ParseModuleWithOpts(shownAs, text, ast.ParserOptions{ProcessAnnotation: true, RegoVersion: ast.RegoV1})
	if err != nil {
		return explain(err)
	}
	out.Modules[shownAs] = module
	return nil
}

func readFile(dir fs.FS, name string) ([]byte, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return textfile.ReadAll(name, file, maxFileBytes)
}

func inputSchema() (*ast.SchemaSet, error) {
	text, err := rego.Files.ReadFile("schema/input.json")
	if err != nil {
		return nil, err
	}
	var schema any
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, err
	}
	schemas := ast.NewSchemaSet()
	schemas.Put(ast.SchemaRootRef, schema)
	schemas.Put(ast.MustParseRef("schema.input"), schema) // for a METADATA block that names it
	return schemas, nil
}
