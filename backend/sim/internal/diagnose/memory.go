package diagnose

import (
	"fmt"

	"github.com/goccl/goccl/backend"
)

func describeAccess(a backend.Access) string {
	verb := "reads"
	if a.Write {
		verb = "writes"
	}
	return fmt.Sprintf("%s at %v, on %s, %s bytes %d to %d", a.Call, a.Site, a.Stream, verb, a.From, a.To)
}

// Race explains two accesses to the allocation from a site that nothing puts in order.
func Race(allocated backend.Site, earlier, later backend.Access) *Finding {
	return &Finding{Error: backend.Error{
		Class:    backend.ErrRace,
		Accesses: []backend.Access{earlier, later},
		Detail: fmt.Sprintf("nothing orders two accesses to the buffer allocated at %v\n%s\n%s",
			allocated, describeAccess(earlier), describeAccess(later)),
		Hint: "use one stream, make the second stream Wait for an Event recorded on the first, or Sync the first",
	}}
}

// InUse explains an attempt to free memory that unfinished work may use.
func InUse(allocated backend.Site, use backend.Access) *Finding {
	return &Finding{Error: backend.Error{
		Class:    backend.ErrInvalidUsage,
		Cause:    backend.ErrRace,
		Accesses: []backend.Access{use},
		Detail:   fmt.Sprintf("the buffer allocated at %v is in use, as nothing has waited for this\n%s", allocated, describeAccess(use)),
		Hint:     "Sync the stream first, or free the buffer in stream order with Stream.Free",
	}}
}

// Unwritten explains a read of bytes that nothing wrote.
func Unwritten(allocated backend.Site, read backend.Access, from, to int) *Finding {
	return &Finding{Error: backend.Error{
		Class:    backend.ErrInvalidUsage,
		Accesses: []backend.Access{read},
		Detail:   fmt.Sprintf("nothing wrote bytes %d to %d of the buffer allocated at %v\n%s", from, to, allocated, describeAccess(read)),
		Hint:     "device memory starts as garbage: Copy to it first. If the bytes are only padding, set sim.Options.AllowUnwrittenReads",
	}}
}
