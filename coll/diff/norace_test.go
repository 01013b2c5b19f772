//go:build !race

package diff_test

// raceBuild shortens the tests that spend their time on arithmetic, which the detector slows many times.
const raceBuild = false
