package exchange

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// This covers all of plugin, whatever a file's build tags. An embedded struct counts as one field.
func TestNoStructInThePluginHasOverTwentyFields(t *testing.T) {
	const root, maxFields = "../..", 20
	files, structs := token.NewFileSet(), 0
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if s, isStruct := node.(*ast.StructType); isStruct {
				structs++
				if count := s.Fields.NumFields(); count > maxFields {
					t.Errorf("%v: this struct has %d fields, and may have %d", files.Position(s.Pos()), count, maxFields)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if structs < 100 {
		t.Errorf("found only %d structs, so %s is no longer the plugin's folder", structs, root)
	}
}
