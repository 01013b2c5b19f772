// Package reallibs has only tests. Under the build tag reallibs, they check the binding
// against the vendors' own libraries and headers, on a host that has no GPU driver.
// scripts/install-gpu-libs.sh installs those.
package reallibs
