package testvectors_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/testvectors"
)

// oneFile returns a set of vectors that holds content under the given manifest fields.
func oneFile(fields, content string) fstest.MapFS {
	manifest := fmt.Sprintf(`{"version":1,"files":[{"path":"f",%s,"sha256":"%x"}]}`, fields, sha256.Sum256([]byte(content)))
	return fstest.MapFS{"manifest.json": {Data: []byte(manifest)}, "f": {Data: []byte(content)}}
}

func TestBadManifest(t *testing.T) {
	for manifest, want := range map[string]string{
		`{"version":2,"files":"elsewhere"}`: "manifest.json: format version 2 is newer than 1",
		`{"files":[]}`:                      `"version" is missing`,
		`{"version":1}`:                     `"files" is missing`,
		"{\n\"version\":1,,}":               "manifest.json: line 2: not UTF-8 JSON",
		"":                                  "manifest.json: line 1: not UTF-8 JSON",
		`{"version":1,"files":[{"path":"../f"}]}`:            `path "../f"`,
		`{"version":1,"files":[{"path":"f"},{"path":"f"}]}`:  `file 2: path "f" is listed twice`,
		`{"version":1,"files":[{"path":"g"}]}`:               "g: file does not exist",
		`{"version":1,"files":[{"path":"f","sha256":"00"}]}`: "line endings",
		strings.Repeat(" ", 16<<20+1):                        "limit of 16 MiB",
	} {
		_, err := testvectors.Read(fstest.MapFS{"manifest.json": {Data: []byte(manifest)}, "f": {}})
		assert.ErrorContains(t, err, want)
	}
	_, err := testvectors.Read(fstest.MapFS{})
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestBadHopFile(t *testing.T) {
	const (
		pairs, pairsHeader     = `"kind":"hop_pairs","type":"float16"`, "a\tb\tsum\tprod\tmin\tmax\n"
		digests, digestsHeader = `"kind":"hop_digests"`, "type\top\trow_step\tsha256\n"
		avgs, avgsHeader       = `"kind":"avg_integers"`, "type\tn\tinputs\twrapped_sum\tavg\n"
	)
	for _, tt := range []struct{ fields, content, want string }{
		{`"kind":"poem"`, "", `f: unknown kind "poem"`},
		{`"kind":"hop_table","type":"float8e4m3","op":"Sum"`, "abc", "3 bytes, want 65536"},
		{`"kind":"hop_table","type":"float8e4m3","op":"Xor"`, "", `unknown operator "Xor"`},
		{`"kind":"hop_table","type":"int8","op":"Sum"`, "", "int8 is not a float of 8 bits"},
		{`"kind":"decode"`, "", `unknown type ""`},
		{`"kind":"encode","type":"float32"`, "", "float32 is not a float of 8 bits"},
		{pairs, "a,b\n", `line 1: header is "a,b"`},
		{pairs, pairsHeader, "no rows"},
		{pairs, pairsHeader + "0000\t0000\n", "line 2: 2 columns, want 6"},
		{pairs, pairsHeader + "0000\t0\t0000\t0000\t0000\t0000\n", `line 2: "0" is not the 4 hex digits of a float16`},
		{digests, digestsHeader + "f16\tsum\t0\t00\n", `"0" is not a positive whole number`},
		{digests, digestsHeader + "f16\tsum\t1\t00\n", `"00" is not a SHA-256`},
		{avgs, avgsHeader + "f32\t1\t1\t1\t1\n", `"f32" is not an integer type`},
		{avgs, avgsHeader + "int8\t1\t128\t1\t1\n", `"128" is not a decimal int8`},
		{avgs, avgsHeader + "uint8\t3\t1,2\t3\t1\n", "2 inputs for 3 ranks"},
	} {
		_, err := testvectors.Read(oneFile(tt.fields, tt.content))
		assert.ErrorContains(t, err, tt.want)
	}
}

const (
	casesKind = `"kind":"collectives"`
	goodCase  = `{"name":"c","collective":"Reduce","type":"float16","op":"Sum","ranks":2,"root":1,
		"order":{"channels":1,"rings":[[1,0]]},
		"inputs":[[{"count":8,"pattern":"0000"}],[{"count":7,"pattern":"3c00 4000 4200"},{"count":1,"pattern":"4400"}]],
		"outputs":[[],[{"count":8,"pattern":"3c00 4000 4200 3c00 4000 4200 3c00 4400"}]]}`
)

func TestRunsExpand(t *testing.T) {
	v, err := testvectors.Read(oneFile(casesKind, "["+goodCase+"]"))
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 2, 3, 1, 2, 3, 1, 4}, values(dtype.Float16, v.Cases[0].Inputs[1]))
	assert.Empty(t, v.Cases[0].Outputs[0].Bytes())
	assert.Empty(t, testvectors.Buffer{}.Bytes())
}

func TestBadCase(t *testing.T) {
	for _, tt := range []struct{ old, new, want string }{
		{goodCase, "", "no cases"},
		{goodCase, goodCase + "," + goodCase, `case 2: name "c" is empty or used twice`},
		{`"Reduce"`, `"Scan"`, `f: case "c": unknown collective "Scan"`},
		{`"Reduce"`, `"Gather"`, `Gather takes no "op"`},
		{`"Reduce"`, `"AllReduce"`, "output of rank 0 has 0 elements, want 8"},
		{`"Reduce"`, `"AllReduceWithBias"`, `"bias" has 0 entries, want 2`},
		{`"Reduce"`, `"AllReduceWithBias","bias":[[],[{"count":1,"pattern":"x"}]]`, `bias of rank 1: "x" is not`},
		{`"float16"`, `"float17"`, `unknown type "float17"`},
		{`"op":"Sum",`, ``, `Reduce needs an "op"`},
		{`"Sum"`, `"PreMulSum"`, `"scalars" has 0 entries, want 2`},
		{`"Sum"`, `"PreMulSum","scalars":["1.0","3c00"]`, `scalars: "1.0" is not`},
		{`"Reduce","type":"float16","op":"Sum"`, `"AllToAllV","type":"float16","counts":[[8,0],[]]`, "counts of rank 1 are []"},
		{`"ranks":2`, `"ranks":"2"`, "ranks of type int"},
		{`"ranks":2`, `"ranks":2000000000`, `"inputs" has 2 entries`},
		{`"root":1`, `"root":2`, "root 2 is not one of 2 ranks"},
		{`"root":1`, `"root":1,"any_order":true`, "exactly one of"},
		{`"channels":1`, `"channels":65`, "65 channels"},
		{`"channels":1`, `"channels":1,"ranks_per_node":-1`, "-1 ranks per node"},
		{`[[1,0]]`, `[[1,1]]`, "ring [1 1]"},
		{`"count":8`, `"count":9`, "input of rank 0 has 9 elements, want 8"},
		{`"count":7`, `"count":2`, "a run of 2 elements has a pattern of 3"},
		{`"pattern":"0000"`, `"pattern":""`, "a pattern of 0"},
		{`"count":7`, `"count":2000000000`, "limit of 1 GiB"},
	} {
		_, err := testvectors.Read(oneFile(casesKind, "["+strings.Replace(goodCase, tt.old, tt.new, 1)+"]"))
		assert.ErrorContains(t, err, tt.want)
	}
}

// FuzzCases checks that no case file panics the reader.
func FuzzCases(f *testing.F) {
	f.Add("[" + goodCase + "]")
	f.Fuzz(func(t *testing.T, content string) {
		v, err := testvectors.Read(oneFile(casesKind, content))
		assert.NotEqual(t, v == nil, err == nil)
	})
}

func TestReadRefusesNil(t *testing.T) {
	_, err := testvectors.Read(nil)
	assert.ErrorContains(t, err, "is nil")
}
