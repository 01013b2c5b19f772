version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
  settings:
    gocognit:
      min-complexity: 30
    thelper:
      test:
        begin: false
      tb: # a colltest body takes a testing.TB, and is a test rather than a helper
        begin: false
        name: false
  exclusions:
    generated: strict
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
formatters:
  enable:
    - gofmt
    - goimports
