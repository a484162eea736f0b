version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - unconvert
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
