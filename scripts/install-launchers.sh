#!/bin/sh
# Installs launchers from conda-forge into a cache outside the checkout. Needs micromamba.
# Arguments: any of openmpi, mpich and torch. Each gets a prefix of its own, since the
# two MPIs have programs of the same names.
set -eu

for launcher in "$@"; do
	case $launcher in
	openmpi) packages="openmpi=5" ;;
	mpich) packages="mpich=5" ;;
	torch) packages="python=3.12 pytorch-cpu=2.13 numpy" ;;
	*)
		echo "install-launchers: $launcher is none of openmpi, mpich and torch" >&2
		exit 2
		;;
	esac
	prefix="${GOCCL_CACHE:-$HOME/.cache/goccl}/launchers/$launcher"
	if [ "$(cat "$prefix/.packages" 2>/dev/null)" = "$packages" ]; then
		continue
	fi
	if ! command -v micromamba >/dev/null; then
		echo "install-launchers: micromamba is needed to install $packages" >&2
		exit 2
	fi
	rm -rf "$prefix"
	# shellcheck disable=SC2086 # one word for each package
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge $packages
	echo "$packages" >"$prefix/.packages"
done
