#!/bin/sh
# Adopts the last commit as a stranger would, from a git URL and from the archive of `make dist`,
# each with an empty module cache: installs goccl and runs the README's example, with cgo on and off.
# Nothing but the first `go mod download` can use the network.
set -eu

cd "$(dirname "$0")/.."
module=$(go list -m)
go mod download
proxy=file://$(go env GOMODCACHE)/cache/download

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
archive=$(scripts/dist.sh "$work")
version=v0.999.0
git clone --quiet --bare . "$work/goccl.git"
git -C "$work/goccl.git" tag --no-sign "$version" "$(git rev-parse HEAD)"
cd "$work"
mkdir unpacked
tar -xzf "$archive" -C unpacked --strip-components=1

export GOENV=off GOWORK=off GOTOOLCHAIN=local GOPROXY="$proxy" GONOPROXY="$module" GOSUMDB=off
export GOMODCACHE="$work/modules" GOBIN="$work/bin"
export GOFLAGS="-modcacherw -ldflags=-w '-gcflags=$module/...=-N -l -dwarf=false'" # quick builds, since there are four
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$work/goccl.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

fail() {
	echo "check-dist: from the $source, with CGO_ENABLED=$CGO_ENABLED: $*" >&2
	exit 1
}

new_module() {
	mkdir "$source"
	{
		printf 'package main\n\nimport (\n"context"\n"fmt"\n"%s/backend/sim"\n"%s/coll"\n)\n\nfunc main() {\n' "$module" "$module"
		awk '/^```/ && inside { exit } inside; /^```go/ { inside = 1 }' unpacked/README.md
		printf 'if err != nil {\npanic(err)\n}\n}\n'
	} >"$source/main.go"
	echo "module example.com/stranger" >"$source/go.mod"
	case $source in
	repository) go -C "$source" get "$module@$version" ;;
	archive) go -C "$source" mod edit -replace "$module=../unpacked" ;;
	esac
	go -C "$source" mod tidy
}

check_command() {
	case $source in
	repository) go install "$module/cmd/goccl@$version" ;;
	archive) go -C unpacked install ./cmd/goccl ;;
	esac
	go version -m bin/goccl | grep -q "CGO_ENABLED=$CGO_ENABLED" || fail "goccl was built the other way"
	[ "$source" = archive ] || bin/goccl --version | grep -qF "$version" || fail "goccl --version does not say $version"
	bin/goccl bench all_reduce -t 4 -z 2 -b 1K -e 1K | grep -q 'Out of bounds values : 0 OK' || fail "goccl bench failed"
}

check_example() {
	go -C "$source" build -o ../bin/example
	printed=$(bin/example)
	[ "$printed" = "[3.5]" ] || fail "the example printed '$printed'"
	others=$(go version -m bin/example | awk '$1 == "dep" { print $2 }' |
		grep -vxF -e "$module" -e github.com/x448/float16 -e golang.org/x/sync -e golang.org/x/sys) || true
	[ -z "$others" ] || fail "the example links $others"
}

for source in repository archive; do
	rm -rf "$GOMODCACHE"
	for CGO_ENABLED in 1 0; do
		export CGO_ENABLED
		rm -rf bin
		check_command
		[ -d "$source" ] || new_module
		check_example
		echo "ok: from the $source, with CGO_ENABLED=$CGO_ENABLED"
	done
done
