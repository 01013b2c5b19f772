#!/bin/sh
# Runs a Linux arm64 program on an emulated ARMv8.0 CPU. The first use unpacks Debian's
# qemu-user into a cache outside the checkout.
set -eu

prefix="${GOCCL_CACHE:-$HOME/.cache/goccl}/qemu"
if [ ! -e "$prefix/.complete" ]; then
	rm -rf "$prefix"
	"$(dirname "$0")/unpack-debian.sh" "$prefix" qemu-user >&2
	touch "$prefix/.complete"
fi
libraries=$(uname -m)-linux-gnu
LD_LIBRARY_PATH="$prefix/usr/lib/$libraries:$prefix/lib/$libraries" exec "$prefix/usr/bin/qemu-aarch64" -cpu cortex-a72 "$@"
