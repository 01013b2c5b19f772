// Package callsite finds where a function was called from, cheaply enough to do
// it on every call. On amd64 and arm64 it reads the frame pointer, where
// runtime.Callers would cost as much as a whole small collective.
package callsite
