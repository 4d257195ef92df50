// Package eval runs a compiled Rego policy: OPA's plan IR, which package compile
// lowers to the flat instructions of this package.
//
// It is linked into the wasm module, so it must not import OPA, YAML, net, os or
// anything else that starts timers or reads files.
//
// [Load] checks a plan and links it (link.go). [Plan.Bind] adds the data, and
// [Program.Eval] runs an entry on a register machine (machine.go), which remembers
// what it can of rules and functions (call.go). Each builtin_*.go file has a table of
// Rego's built-in functions, which the tests of package compile compare with OPA's.
//
// An evaluation pays for its work out of a budget of steps and bytes (budget.go). An
// error ends it by a panic, which Eval recovers; see halt.
package eval
