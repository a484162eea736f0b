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
    rules:
      # A record's codec.Rest, which timeline/codec reads and writes by its offset.
      - linters: [unused]
        text: field unknownFields is unused
    paths:
      - node_modules

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
