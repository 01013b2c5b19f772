#!/bin/sh
# Installs Debian's Chromium for the drawing's tests, unless there is one already.
set -eu

if command -v "${GOCCL_CHROMIUM:-chromium}" >/dev/null; then
	exit 0
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
	echo "install-chromium: put chromium on PATH, or name it in GOCCL_CHROMIUM" >&2
	exit 2
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-dejavu-core >/dev/null
