//go:build gc && !purego

#include "textflag.h"

// Having no frame, it sees its caller's frame pointer, which points at the
// saved frame pointer, with the return address above.
TEXT ·Caller(SB), NOSPLIT|NOFRAME, $0-16
	MOVD 8(R29), R0
	MOVD R0, ret_0+0(FP)
	MOVD (R29), R0
	CBZ  R0, outermost
	MOVD 8(R0), R0

outermost:
	MOVD R0, ret_1+8(FP)
	RET
