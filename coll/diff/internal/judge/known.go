package judge

import (
	"bytes"
	"fmt"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/intmath"
)

// The faults of NCCL's one-rank kernel (src/device/onerank.cu).
const (
	tailFixedIn   backend.Version = 22907
	fp8RefusedIn  backend.Version = 22400
	oneRankBlocks                 = 32       // at most
	oneRankBytes                  = 16 << 10 // for each block
)

func (c *Call) judgeRefusal() Result {
	scales := c.Kind.Reduces() && (c.Op == dtype.Avg || c.Op == dtype.PreMulSum)
	if scales && c.ranks() == 1 && len(c.Inputs[0]) > 0 && formats[c.Type].encoding == "OCP" && c.Version >= fp8RefusedIn {
		return Result{Verdict: KnownFault, Reason: fmt.Sprintf(
			"NCCL from 2.24 on refuses Avg and PreMulSum of 8-bit floats on one rank; this is %v", c.Version)}
	}
	return Result{Verdict: Wrong, Reason: "a valid call was refused"}
}

// droppedTail describes the known fault that first, the first wrong element, comes
// from, or returns "". The kernel rounded down each block's share of the elements.
func (r *reduction) droppedTail(first *Element) string {
	if r.ranks() != 1 || r.scalars == nil || r.Version <= 0 || r.Version >= tailFixedIn {
		return ""
	}
	blocks := min(oneRankBlocks, intmath.CeilDiv(len(r.Inputs[0]), oneRankBytes))
	written := blocks * roundUp(r.columns/blocks, r.pack())
	if first.Index < written {
		return ""
	}
	tail := written * r.Type.Size()
	if before := r.before(0); before != nil && !bytes.Equal(before[tail:], r.Got[0][tail:]) {
		return ""
	}
	return fmt.Sprintf("NCCL up to 2.29.3 skips %s of this one-rank %v (fixed in %v); this is %v",
		r.describe(written, r.columns), r.Op, tailFixedIn, r.Version)
}
