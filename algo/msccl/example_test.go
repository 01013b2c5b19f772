package msccl_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/msccl"
)

func ExampleWrite() {
	s, err := algo.Ring(algo.Params{Collective: algo.Reduce, Ranks: 2})
	if err != nil {
		log.Fatal(err)
	}
	if err := msccl.Write(os.Stdout, s, &msccl.Options{Protocol: "LL", MaxBytes: 4096}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// <algo name="ring" proto="LL" nchannels="1" nchunksperloop="1" ngpus="2" coll="reduce" inplace="1" outofplace="1" minBytes="0" maxBytes="4096" root="0">
	//   <gpu id="0" i_chunks="1" o_chunks="1" s_chunks="0">
	//     <tb id="0" send="-1" recv="1" chan="0">
	//       <step s="0" type="rrc" srcbuf="i" srcoff="0" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
	//     </tb>
	//   </gpu>
	//   <gpu id="1" i_chunks="1" o_chunks="0" s_chunks="0">
	//     <tb id="0" send="0" recv="-1" chan="0">
	//       <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
	//     </tb>
	//   </gpu>
	// </algo>
}

func ExampleRead() {
	s, err := msccl.Read(strings.NewReader(`
<algo name="alone" proto="Simple" nchannels="1" nchunksperloop="1" ngpus="1" coll="allreduce" inplace="0">
  <gpu id="0" i_chunks="1" o_chunks="1" s_chunks="0">
    <tb id="0" send="-1" recv="-1" chan="0">
      <step s="0" type="cpy" srcbuf="i" srcoff="0" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
</algo>`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(s)
	// Output:
	// alone: AllReduce, ranks 1, chunks 1
	// rank 0, lane 0, channel 0
	//   1 x take in[0], write out[0]
}
