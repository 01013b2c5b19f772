#!/bin/sh
# Installs launchers into a cache outside the checkout: openmpi, mpich and torch from
# conda-forge, which needs micromamba, and slurm from Debian. Each gets a prefix of its own,
# since the two MPIs have programs of the same names.
set -eu

from_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "install-launchers: micromamba is needed to install $*" >&2
		exit 2
	fi
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@"
}

from_debian() {
	"$(dirname "$0")/unpack-debian.sh" "$prefix" "$@"
}

for launcher in "$@"; do
	case $launcher in
	openmpi) install="from_conda openmpi=5" ;;
	mpich) install="from_conda mpich=5" ;;
	torch) install="from_conda python=3.12 pytorch-cpu=2.13 numpy" ;;
	slurm) install="from_debian slurmctld slurmd slurm-client slurm-wlm-basic-plugins" ;;
	*)
		echo "install-launchers: $launcher is none of openmpi, mpich, torch and slurm" >&2
		exit 2
		;;
	esac
	prefix="${GOCCL_CACHE:-$HOME/.cache/goccl}/launchers/$launcher"
	if [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$install" ]; then
		rm -rf "$prefix"
		$install
		echo "$install" >"$prefix/.packages"
	fi
done
