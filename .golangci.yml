version: "2"
run:
  build-tags: [browser, record]
linters:
  default: standard
  enable: [bodyclose, errorlint, gochecknoinits, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling, behaviour, colour, licence]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sluice-engine/sluice]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
