package testvectors

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/goccl/goccl/coll/dtype"
)

func (v *Vectors) addHopTable(e entry, data []byte) error {
	t, err := typeOfSize(e.Type, 1)
	if err != nil {
		return err
	}
	op, err := parseOp(e.Op)
	if err != nil {
		return err
	}
	const pairs = 256 * 256
	if len(data) != pairs {
		return fmt.Errorf("%d bytes, want %d", len(data), pairs)
	}
	hops := Hops{Type: t, Op: op, A: make([]byte, pairs), B: make([]byte, pairs), Want: data}
	for i := range pairs {
		hops.A[i], hops.B[i] = byte(i>>8), byte(i)
	}
	v.Hops = append(v.Hops, hops)
	return nil
}

func (v *Vectors) addHopPairs(e entry, data []byte) error {
	t, err := typeOfSize(e.Type, 2)
	if err != nil {
		return err
	}
	names := []string{"a", "b", "sum", "prod", "min", "max"}
	columns := make([][]byte, len(names))
	err = eachRow(data, names, func(r *row) {
		for c := range columns {
			columns[c] = binary.NativeEndian.AppendUint16(columns[c], uint16(r.bits(t, c)))
		}
	})
	for i, op := range []dtype.Op{dtype.Sum, dtype.Prod, dtype.Min, dtype.Max} {
		v.Hops = append(v.Hops, Hops{Type: t, Op: op, A: slices.Clone(columns[0]), B: slices.Clone(columns[1]), Want: columns[2+i]})
	}
	return err
}

func (v *Vectors) addDigests(data []byte) error {
	return eachRow(data, []string{"type", "op", "row_step", "sha256"}, func(r *row) {
		t, err := typeOfSize(r.cells[0], 2)
		r.fail(err)
		op, err := parseOp(r.cells[1])
		r.fail(err)
		digest := Digest{Type: t, Op: op, RowStep: r.positive(2)}
		sum, err := hex.DecodeString(r.cells[3])
		if err != nil || len(sum) != len(digest.SHA256) {
			r.fail(fmt.Errorf("%.80q is not a SHA-256", r.cells[3]))
		}
		copy(digest.SHA256[:], sum)
		v.Digests = append(v.Digests, digest)
	})
}

func (v *Vectors) addDecodings(e entry, data []byte) error {
	t, err := typeOfSize(e.Type, 1)
	if err != nil {
		return err
	}
	return eachRow(data, []string{"code", "f32", "value"}, func(r *row) {
		bits := r.bits(t, 0)
		value := math.Float32frombits(uint32(r.bits(dtype.Float32, 1)))
		v.Decodings = append(v.Decodings, Decoding{Type: t, Bits: bits, Value: value})
	})
}

func (v *Vectors) addEncodings(e entry, data []byte) error {
	t, err := typeOfSize(e.Type, 1)
	if err != nil {
		return err
	}
	return eachRow(data, []string{"f32", "sat", "nosat"}, func(r *row) {
		value := math.Float32frombits(uint32(r.bits(dtype.Float32, 0)))
		v.Encodings = append(v.Encodings, Encoding{Type: t, Value: value, Saturated: r.bits(t, 1), Unsaturated: r.bits(t, 2)})
	})
}

func (v *Vectors) addAvgScalars(data []byte) error {
	types := []dtype.Type{dtype.Float8E4M3, dtype.Float8E5M2, dtype.Float16, dtype.BFloat16, dtype.Float32, dtype.Float64}
	return eachRow(data, []string{"n", "e4m3", "e5m2", "f16", "bf16", "f32", "f64"}, func(r *row) {
		ranks := r.positive(0)
		for i, t := range types {
			v.AvgScalars = append(v.AvgScalars, AvgScalar{Type: t, Ranks: ranks, Bits: r.bits(t, 1+i)})
		}
	})
}

func (v *Vectors) addIntegerAvgs(data []byte) error {
	return eachRow(data, []string{"type", "n", "inputs", "wrapped_sum", "avg"}, func(r *row) {
		t, err := dtype.Parse(r.cells[0])
		if err != nil || t.IsFloat() {
			r.fail(fmt.Errorf("%.40q is not an integer type", r.cells[0]))
			return
		}
		avg := IntegerAvg{Type: t, Sum: r.integer(t, r.cells[3]), Avg: r.integer(t, r.cells[4])}
		for input := range strings.SplitSeq(r.cells[2], ",") {
			avg.Inputs = append(avg.Inputs, r.integer(t, input))
		}
		if ranks := r.positive(1); ranks != len(avg.Inputs) {
			r.fail(fmt.Errorf("%d inputs for %d ranks", len(avg.Inputs), ranks))
		}
		v.IntegerAvgs = append(v.IntegerAvgs, avg)
	})
}
