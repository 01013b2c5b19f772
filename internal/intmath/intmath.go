// Package intmath has the rounding division that the standard library lacks.
package intmath

// CeilDiv returns a/b rounded up, for a of 0 or more and b above 0.
func CeilDiv(a, b int) int { return (a + b - 1) / b }
