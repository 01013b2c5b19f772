//go:build race

package diff_test

const raceBuild = true
