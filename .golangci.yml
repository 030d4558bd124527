version: "2"
run:
  build-tags: [browser, peers, record]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gochecknoinits, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    # cli → web → node → operate → inspect → engine → queue → stage → record → devices
    depguard:
      rules:
        devices:
          files: ["**/devices/*.go", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/", desc: the contract imports nothing of Sluice}
        concrete-devices:
          files: ["**/devices/*/**", "!**/devices/devicetest/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine", desc: a device knows only the contract}
            - {pkg: "github.com/sluice-engine/sluice/internal/record", desc: a device knows only the contract}
            - {pkg: "github.com/sluice-engine/sluice/repository", desc: a device knows only the contract}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: a device knows only the contract}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: a device knows only the contract}
        record:
          files: ["**/internal/record/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/repository", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        repository:
          files: ["**/repository/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        stage:
          files: ["**/engine/stage/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/repository", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/queue", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine$", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/inspect", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/operate", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/access", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/alert", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/maintenance", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/node", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        queue:
          files: ["**/engine/queue/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine$", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/inspect", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/operate", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/access", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/alert", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/maintenance", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/node", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        engine:
          files: ["**/engine/*.go", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine/inspect", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/operate", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/access", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/alert", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/maintenance", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/node", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        inspect:
          files: ["**/engine/inspect/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine/operate", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/access", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/alert", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/maintenance", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/node", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        operate:
          files: ["**/engine/operate/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/engine/alert", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/maintenance", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/engine/node", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        below-web:
          files: ["**/engine/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/web", desc: imports run one way}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: imports run one way}
        web:
          files: ["**/web/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/repository", desc: web uses inspect and operate}
            - {pkg: "github.com/sluice-engine/sluice/internal/cli", desc: web uses inspect and operate}
        no-concrete-device:
          files: ["**/engine/**", "**/repository/**", "**/internal/record/**", "**/web/**", "!**/web/sqs/**", "!$test"]
          deny:
            - {pkg: "github.com/sluice-engine/sluice/devices/", desc: only web/sqs imports a concrete device}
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
