SHELL := bash
export PATH := $(CURDIR)/.tools/bin:$(PATH)

PREFIX ?= /usr/local

# Expanded when a recipe runs, so after its set-up has installed what it could.
GO = CGO_ENABLED=$(or $(CGO_ENABLED),$(shell scripts/setup --cgo)) go
TAGS := lab,labhost
# Outside a git work tree there is no stamp, and the binary keeps what `git archive` wrote.
COMMIT = $(if $(wildcard .git),$(shell git rev-parse --verify -q HEAD 2>/dev/null))
DIRTY = $(if $(shell git --no-optional-locks status --porcelain),.dirty)
GO_LDFLAGS = $(if $(COMMIT),-X=stride/internal/version.stamp=$(COMMIT)$(DIRTY))

RELEASE = $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
SOURCES := go.mod $(shell find cmd internal -type f)

.PHONY: all build demo install uninstall dist test test-lab test-race test-arm64 test-install fuzz soak bench lint clean setup
.NOTPARALLEL:

all: build bin/manual/stride.1

build: setup
	$(GO) build -buildvcs=false -ldflags='$(GO_LDFLAGS)' -o bin/stride ./cmd/stride
	@ln -sf stride bin/stride-perf
	@ln -sf stride bin/stride-probe

demo: build
	@scripts/demo

# Only what is out of date is built, so that `make && sudo make install` compiles nothing as root.
install: bin/stride bin/manual/stride.1
	@PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' scripts/install

uninstall:
	@PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' scripts/install --remove

bin/stride: $(SOURCES)
	@$(MAKE) --no-print-directory build

bin/manual/stride.1: $(SOURCES) | bin/stride
	@rm -rf bin/manual
	$(GO) run ./cmd/manual bin/manual

dist: bin/manual/stride.1
	@RELEASE=$(RELEASE) GO_LDFLAGS='$(GO_LDFLAGS)' scripts/dist

test: build
	@scripts/setup test
	$(GO) test -timeout=20m ./...

# Tests tagged lab run inside one guest. Those tagged labhost boot two of their own.
test-lab: setup
	@scripts/setup lab
	go run ./test/lab/run ./...
	go test -count=1 -p=1 -timeout=20m -tags=labhost -run='^TestLab' $$(grep -rl --include='*_test.go' '^//go:build labhost' ./internal ./test | xargs dirname | sort -u)

RACED = ./...
test-race: setup
	GORACE=atexit_sleep_ms=0 go test -race -short -vet=off $(RACED)

test-arm64:
	@scripts/setup arm64
	scripts/test-arm64

# PROOFS picks among deb, rpm, container, clone, demo and test. The first three need dist.
PROOFS = deb rpm container clone demo test
test-install: $(if $(filter deb rpm container,$(PROOFS)),dist)
	@scripts/setup bare $(filter container,$(PROOFS))
	scripts/test-install $(PROOFS)

# FUZZ is a regular expression that picks among the fuzzers.
FUZZTIME ?= 10m
fuzz: setup
	scripts/fuzz '$(FUZZTIME)' '$(FUZZ)'

soak: build
	go run ./test/soak

bench: build
	@scripts/setup bench
	go run ./test/bench

# The linter's cache holds absolute paths, so one that checkouts share reports on another checkout's files.
lint: setup
	@scripts/setup lint
	go vet -tags=$(TAGS) ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run ./...

clean:
	rm -rf bin dist .tools

setup:
	@scripts/setup build
