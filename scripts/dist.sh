#!/bin/sh
# Writes the last commit's source archive and its checksum into a directory, and prints the archive's path.
set -eu

mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
git diff --quiet HEAD || echo "dist: changes that are not committed are left out" >&2
name=goccl-$(git describe --tags --always --match 'v[0-9]*')
git archive --prefix="$name/" --output="$out/$name.tar.gz" HEAD
cd "$out"
if command -v sha256sum >/dev/null; then sum=sha256sum; else sum="shasum -a 256"; fi
$sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$out/$name.tar.gz"
