//go:build gc && !purego

#include "textflag.h"

// Having no frame, it sees its caller's frame pointer, which points at the
// saved frame pointer, with the return address above.
TEXT ·Caller(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ  8(BP), AX
	MOVQ  AX, ret_0+0(FP)
	MOVQ  (BP), AX
	TESTQ AX, AX
	JZ    outermost
	MOVQ  8(AX), AX

outermost:
	MOVQ AX, ret_1+8(FP)
	RET
