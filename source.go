// Package llmlimit carries the filter's source, so that a CLI or a test can
// build the matching WebAssembly module without a checkout. To run the filter
// from Go, see package host. This package must import nothing but embed.
package llmlimit

import "embed"

// Source holds every file that the module is built from, and the code that rewrites it.
//
//go:embed go.mod go.sum plugin policy internal/document internal/wire internal/eval internal/heap internal/jsonview internal/module/tune internal/status internal/tablerow
var Source embed.FS

// Release is the version of this source, followed by a line end.
//
//go:embed VERSION
var Release string

// Schema is the JSON Schema of a configuration. A test in package policy writes it.
//
//go:embed llmlimit.schema.json
var Schema string
