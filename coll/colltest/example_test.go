package colltest_test

import (
	"testing"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/colltest"
)

// checkSum is the body of a test. It runs once on each rank.
func checkSum(t testing.TB, c *coll.Comm) {
	values := []int32{int32(c.Rank())}
	if err := c.Do(t.Context(), coll.AllReduce(coll.Host(values), coll.Host(values), coll.Sum)); err != nil {
		t.Fatal(err)
	}
	if values[0] != 0+1+2+3 {
		t.Errorf("the sum is %d, want 6", values[0])
	}
}

func ExampleRun() {
	var t *testing.T // the argument of a test function
	colltest.Run(t, 4, nil, checkSum)
}
