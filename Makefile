.PHONY: build dist generate fuzz test test-long chaos short lint services services-stop

# The server, as ./imserver.
build:
	go build -o imserver ./cmd/imserver

# Static binaries for Linux, macOS and Windows, in dist/.
dist:
	@scripts/dist

# The OpenAPI document and the types and routes of the Go, JavaScript, Python, Dart and Kotlin clients, from the table of operations.
generate:
	go test ./gateway -count=1 -vet=off -run '^TestGeneratedFilesAreFresh$$' -generate

# Every check, on real PostgreSQL, Cassandra, Redis, OpenSearch and Chromium. Installs what is missing.
test:
	@scripts/test

# The same, with every test at full size on every store.
test-long:
	@IMSERVER_TEST_LONG=true scripts/test

# The quick Go tests, which need no service.
short:
	go test -short ./...

# The long run of the fault suite, on a Cassandra of its own. CHAOS adds or overrides flags.
chaos:
	@scripts/install redis cassandra postgres
	IMSERVER_TEST_LONG=true go test ./test/chaos -v -count=1 -timeout 3h -chaos.cassandras 1 -chaos.shards 16 -chaos.users 200 -chaos.rate 250 \
		-chaos.messages 200000 -chaos.faults 50 -chaos.audience 100000 -chaos.kills 30 $(CHAOS)

# Each fuzz target in turn, for FUZZTIME (2m).
fuzz:
	@scripts/fuzz

# gofmt, golangci-lint, ESLint, tsc, ruff, mypy, dart analyze and ktlint.
lint:
	@scripts/test lint

# PostgreSQL, Cassandra, Redis and OpenSearch for development.
services:
	@scripts/services start

services-stop:
	@scripts/services stop
