.PHONY: build test short lint services services-stop

# The server, as ./imserver.
build:
	go build -o imserver ./cmd/imserver

# Every check, on real Cassandra, Redis and Chromium. Installs what is missing.
test:
	@scripts/test

# The Go tests that need no service.
short:
	go test -short ./...

# gofmt, golangci-lint, ESLint and tsc.
lint:
	@scripts/test lint

# Cassandra and Redis for development.
services:
	@scripts/services start

services-stop:
	@scripts/services stop
