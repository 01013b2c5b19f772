package algo

// Swing is [HalvingDoubling], with the same steps and bytes, over shorter hops on a ring or
// torus: even ranks meet the rank 1, -1, 3, -5, 11 and so on ahead, and odd ranks behind.
func Swing(p Params) (*Schedule, error) { return halvingDoubling("swing", p, swingPairing) }

// SwingLatency is the AllReduce of [RecursiveDoubling], with the same steps and bytes, and
// the peers of [Swing]. From 8 ranks on, they add in different orders, so their floats may differ.
func SwingLatency(params Params) (*Schedule, error) {
	spec, err := params.spec("swing-latency", AllReduce)
	if err != nil {
		return nil, err
	}
	return folded(spec, swingPairing, exchangeWhole)
}

// swingDistance is (1 - (-2)^(step+1)) / 3.
func swingDistance(step int) int {
	if step%2 == 0 {
		return (1 + 2<<step) / 3
	}
	return (1 - 2<<step) / 3
}

func swingPairing(member, step, members int) (partner int, upper bool) {
	odd := member%2 == 1
	partner, nextEven := member+swingDistance(step), member
	if odd {
		partner, nextEven = member-swingDistance(step), member-swingDistance(step+1)
	}
	// Members that meet later must keep the same half. The even ones among them agree
	// in this bit, and differ in it from those of the partner.
	upper = nextEven&(2<<step) != 0
	if 2<<step == members {
		upper = odd
	}
	return partner & (members - 1), upper
}
