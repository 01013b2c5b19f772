package verify

func (c *checker) explain(m *memory, wrong []output) {
	for _, o := range wrong[:min(len(wrong), maxOfAKind)] {
		c.add(Missing, onRank(o.rank), "out[%d] is wrong", o.chunk)
	}
}

func (c *checker) explainOrder(m *memory, o output, differing int) {
	c.add(SumOrder, onRank(o.rank), "reduces out[%d] in another order than rank 0 (%d in all)", o.chunk, differing).Warning = true
}
