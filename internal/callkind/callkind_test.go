package callkind

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKindsPrintAsTheirMethods(t *testing.T) {
	assert.Equal(t, "Sync Init Split Shrink Grow Finalize Suspend Resume RegisterWindow",
		fmt.Sprint(Sync, Init, Split, Shrink, Grow, Finalize, Suspend, Resume, RegisterWindow))
}
