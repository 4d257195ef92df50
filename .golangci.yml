version: "2"
run:
  build-tags: [envoy]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, revive, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      # It does not know that go:wasmexport uses a function.
      - {linters: [unused], path: plugin/internal/abi/exports_wasip1.go}
      # The SDK's interfaces name these methods.
      - {linters: [revive], text: "var-naming: method (On|New)Http"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
