package accuracy

import "slices"

// exactSum holds a sum without error, as floats whose bits do not overlap, smallest
// first (Shewchuk's expansion).
type exactSum []float64

func (s *exactSum) add(x float64) {
	kept := (*s)[:0]
	for _, y := range *s {
		sum := x + y
		share := sum - x
		if lost := x - (sum - share) + (y - share); lost != 0 {
			kept = append(kept, lost)
		}
		x = sum
	}
	kept = append(kept, x)
	*s = kept
}

// minus returns the sum less x, rounded only at the end.
func (s exactSum) minus(x float64) (rest float64) {
	parts := slices.Clone(s)
	parts.add(-x)
	for _, part := range parts {
		rest += part
	}
	return rest
}
