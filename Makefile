SHELL := bash
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# Expanded when a recipe runs, so after its set-up has installed what it could.
GO = CGO_ENABLED=$(or $(CGO_ENABLED),$(shell scripts/setup --cgo)) go
TAGS := lab,labhost
# Outside a git work tree there is no stamp, and the binary keeps what `git archive` wrote.
STAMP = $(if $(wildcard .git),$(shell git describe --always --dirty=.dirty --abbrev=40 --exclude='*' 2>/dev/null))
GO_LDFLAGS = $(addprefix -X=stride/internal/version.stamp=,$(STAMP))

.PHONY: build demo test test-lab test-race bench lint clean setup
.NOTPARALLEL:

build: setup
	$(GO) build -buildvcs=false -ldflags='$(GO_LDFLAGS)' -o bin/stride ./cmd/stride
	@ln -sf stride bin/stride-perf
	@ln -sf stride bin/stride-probe

demo: build
	@scripts/demo

test: build
	@scripts/setup test
	$(GO) test ./...

# Tests tagged lab run inside one guest. Those tagged labhost boot two of their own.
test-lab: setup
	@scripts/setup lab
	go run ./test/lab/run ./...
	go test -count=1 -p=1 -tags=labhost -run='^TestLab' $$(grep -rl --include='*_test.go' '^//go:build labhost' ./internal ./test | xargs dirname | sort -u)

test-race: setup
	GORACE=atexit_sleep_ms=0 go test -race -short ./...

bench: build
	@scripts/setup bench
	go run ./test/bench

lint: setup
	@scripts/setup lint
	go vet -tags=$(TAGS) ./...
	golangci-lint run ./...

clean:
	rm -rf bin dist .tools

setup:
	@scripts/setup build
