package diff_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll/diff"
)

// A recording made on one host is judged again on any other.
func ExampleCheck() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "goccl")
	if err != nil {
		log.Fatal(err)
	}
	path := filepath.Join(dir, "run.goccl")
	if _, err := diff.Run(ctx, sim.New(nil), &diff.Options{Programs: 2, MaxRanks: 2, Record: path}); err != nil {
		log.Fatal(err)
	}
	recording, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	report, err := diff.Check(ctx, bytes.NewReader(recording))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Programs, "programs,", report.Wrong, "wrong", os.RemoveAll(dir))
	// Output: 2 programs, 0 wrong <nil>
}
