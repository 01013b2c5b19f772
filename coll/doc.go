// Package coll is NCCL's programming model for Go: ranks that share a
// communicator exchange and reduce buffers, on a simulator or on GPUs.
//
// A [Call] is a value, and a group is a list of calls. [Comm.Do] runs a group and
// returns when it is done; [Comm.Enqueue] puts one on a [Stream]. Counts and types
// come from the buffers. Nothing is kept per thread, so goroutines may move freely.
//
// # Getting a communicator
//
// [Run] gives each rank a goroutine, and cleans up after it. [InitAll] returns all ranks
// to one goroutine, which drives them through a [Group]. With a process for each rank, use
// package launch, or hand a [NewID] to each [Init]. In a test, use package colltest.
//
// # Errors
//
// A bad argument is an error from the call that uses it: nothing of its group is
// queued and the communicator stays usable. A mismatch, a deadlock, a lost peer,
// or a context that ends in a communicator's own wait revokes the communicator:
// its work stops, outputs are undefined, and it can only be shrunk or closed.
//
// Use [errors.Is] with the Err variables to tell these apart, and [errors.As] with
// [*Error] for the ranks at fault.
package coll
