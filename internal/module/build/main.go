// Command build writes the filter, or another guest, as a module for Envoy:
//
//	go run ./internal/module/build -o FILE [-pkg PACKAGE] [-names] [-uncured]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/llmlimit/llmlimit/internal/module"
)

func main() {
	var options module.Options
	output := flag.String("o", filepath.Join("build", module.FileName), "the `file` to write")
	flag.StringVar(&options.Package, "pkg", "", "a main `package` to build in place of the filter")
	flag.BoolVar(&options.Names, "names", false, "keep the functions' names, for the stack of a trap")
	flag.BoolVar(&options.Uncured, "uncured", false, "leave out the fix for Envoy before 1.39, to test it")
	flag.Parse()
	if err := build(*output, options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func build(output string, options module.Options) error {
	wasm, err := module.Build(context.Background(), options)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	return os.WriteFile(output, wasm, 0o644)
}
