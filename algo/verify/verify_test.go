package verify_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/verify"
)

func TestCatalogPasses(t *testing.T) {
	for _, e := range algo.Catalog() {
		for _, c := range e.Collectives {
			for ranks := 1; ranks <= 8; ranks++ {
				s, err := e.Build(algo.Params{Collective: c, Ranks: ranks, Root: ranks / 2})
				if errors.Is(err, errors.ErrUnsupported) {
					continue
				}
				require.NoError(t, err)
				require.NoError(t, verify.Check(s, nil).Err())
			}
		}
	}
}
