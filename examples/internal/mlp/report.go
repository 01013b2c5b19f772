package mlp

import "fmt"

// PrintLosses prints a few steps of a run beside those of the single-rank run.
func PrintLosses(losses []float32) {
	_, single := Train(len(losses))
	for step, loss := range losses {
		if step == 0 || (step+1)%20 == 0 {
			fmt.Printf("step %2d: loss %.3f (single rank %.3f)\n", step+1, loss, single[step])
		}
	}
}
