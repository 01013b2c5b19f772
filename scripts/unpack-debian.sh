#!/bin/sh
# unpack-debian.sh PREFIX PACKAGE... unpacks Debian's packages, and those that they need and
# this host lacks, in a directory. It needs no root, and sets up no service.
set -eu

prefix=$1
shift
mkdir -p "$prefix/apt/lists/partial" "$prefix/apt/archives/partial"
options="-qq -o Dir::State::Lists=$prefix/apt/lists -o Dir::Cache=$prefix/apt -o Dir::Cache::Archives=archives"
options="$options -o Debug::NoLocking=1 -o APT::Sandbox::User=$(id -un)"
# shellcheck disable=SC2086 # one word for each option
apt-get $options update
# shellcheck disable=SC2086
apt-get $options install --download-only --reinstall --no-install-recommends "$@"
for archive in "$prefix"/apt/archives/*.deb; do
	dpkg -x "$archive" "$prefix"
done
rm -rf "$prefix/apt"
