# Only `make lint` and `make tools` need more than Go and a POSIX shell.

export GOCCL_CACHE ?= $(HOME)/.cache/goccl
TOOLS := $(GOCCL_CACHE)/tools/bin

.PHONY: build test race purego cross lint tools generate check-generated long-test bench

build:
	go build -o bin/goccl ./cmd/goccl

test:
	go test ./...

race:
	go test -race ./...

# The portable kernels and call sites, without assembly.
purego:
	go test -tags purego ./internal/kernel ./internal/callsite ./coll ./backend/sim

cross:
	CGO_ENABLED=0 go test ./coll ./examples/...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go vet ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go vet ./...

tools:
	scripts/install-tools.sh

lint: tools
	go mod tidy -diff
	go vet ./...
	$(TOOLS)/golangci-lint run ./...
	cd internal/kernel/_asm && $(TOOLS)/golangci-lint run ./...
	$(TOOLS)/mypy --strict --cache-dir=$(GOCCL_CACHE)/mypy-cache testvectors/gen

generate:
	cd internal/kernel/_asm && go generate ./...
	go generate ./testvectors

check-generated: generate
	git diff --exit-code -- internal/kernel testvectors/data

# The opt-in tests: the whole 16-bit tables, a count above 2^31, and the long random runs.
long-test:
	GOCCL_FULL_TABLES=1 GOCCL_LARGE=1 GOCCL_PROGRAMS=10000 go test -timeout 2h ./...
	GOCCL_CANCELLATIONS=10000 go test -race -timeout 1h ./backend/sim

bench:
	go test -run '^$$' -bench . ./...
