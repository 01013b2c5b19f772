package dtype_test

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/x448/float16"

	"github.com/goccl/goccl/coll/dtype"
)

func TestParse(t *testing.T) {
	spellings := map[string]dtype.Type{
		"ncclChar": dtype.Int8, "ncclUint8": dtype.Uint8, "ncclInt": dtype.Int32, "torch.long": dtype.Int64,
		"ncclHalf": dtype.Float16, "\tFP16\r\n": dtype.Float16, "float": dtype.Float32, "ncclDouble": dtype.Float64,
		"ncclBfloat16": dtype.BFloat16, "bf16": dtype.BFloat16, "f8e4m3": dtype.Float8E4M3, "fp8-e5m2": dtype.Float8E5M2,
		"ncclFloat8e5m2": dtype.Float8E5M2, "torch.float8_e4m3fn": dtype.Float8E4M3,
		"torch.float8_e4m3fnuz": dtype.Float8E4M3FNUZ, "E5M2FNUZ": dtype.Float8E5M2FNUZ,
	}
	for _, typ := range dtype.Types() {
		spellings[typ.String()] = typ
	}
	for name, want := range spellings {
		got, err := dtype.Parse(name)
		assert.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
	for _, name := range []string{"", "nccl", "int16", "fp8", "f16 fp16", "Type(0)"} {
		_, err := dtype.Parse(name)
		assert.ErrorContains(t, err, fmt.Sprintf("unknown type %q, want one of [int8 uint8", name))
	}
}

// checkElement also checks that Load and Store see a []T as Go lays it out.
func checkElement[T dtype.Element](t *testing.T, want dtype.Type, three T) {
	t.Helper()
	assert.Equal(t, want, dtype.Of[T]())
	assert.Equal(t, int(unsafe.Sizeof(three)), want.Size())
	var zero T
	elements := []T{zero, three, zero}
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&elements[0])), len(elements)*want.Size())
	assert.Equal(t, "3", want.Format(want.Load(bytes, 1)))
	want.Store(bytes, 0, want.Encode(3))
	assert.Equal(t, []T{three, three, zero}, elements)
}

func TestOf(t *testing.T) {
	type celsius float32
	checkElement(t, dtype.Int8, int8(3))
	checkElement(t, dtype.Uint8, uint8(3))
	checkElement(t, dtype.Int32, int32(3))
	checkElement(t, dtype.Uint32, uint32(3))
	checkElement(t, dtype.Int64, int64(3))
	checkElement(t, dtype.Uint64, uint64(3))
	checkElement(t, dtype.Float16, float16.Fromfloat32(3))
	checkElement(t, dtype.Float32, float32(3))
	checkElement(t, dtype.Float32, celsius(3))
	checkElement(t, dtype.Float64, float64(3))
	checkElement(t, dtype.BFloat16, dtype.ToBF16(3))
	checkElement(t, dtype.Float8E4M3, dtype.ToE4M3(3))
	checkElement(t, dtype.Float8E5M2, dtype.ToE5M2(3))
	checkElement(t, dtype.Float8E4M3FNUZ, dtype.ToE4M3FNUZ(3))
	checkElement(t, dtype.Float8E5M2FNUZ, dtype.ToE5M2FNUZ(3))
}

func TestInvalidTypesAndOps(t *testing.T) {
	assert.Len(t, dtype.Types(), 14)
	for _, typ := range []dtype.Type{0, 15, 255} {
		assert.Zero(t, typ.Size())
		assert.False(t, typ.IsFloat())
		assert.Equal(t, fmt.Sprintf("Type(%d)", uint8(typ)), typ.String())
		assert.Zero(t, typ.Load(nil, 0))
		assert.Zero(t, typ.MulAdd(1, 2, 3, true))
	}
	assert.Equal(t, "Op(0) Sum PreMulSum Op(7)", fmt.Sprint(dtype.Op(0), dtype.Sum, dtype.PreMulSum, dtype.Op(7)))
}
