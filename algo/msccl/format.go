package msccl

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strings"

	"github.com/goccl/goccl/internal/schedule"
)

var stepTypeNames, bufferNames = inverse(stepTypes), inverse(buffers)

func inverse[T comparable](m map[string]T) map[T]string {
	names := make(map[T]string, len(m))
	for name, value := range m {
		names[value] = name
	}
	return names
}

// format returns the file. RCCL's parser takes no declaration, tab, single quote, or
// line break in a tag, which is why encoding/xml does not write it.
func (d *document) format(dialect Dialect) []byte {
	var out bytes.Buffer
	d.formatHeader(&out, dialect)
	for _, g := range d.gpus {
		fmt.Fprintf(&out, `  <gpu id="%d" i_chunks="%d" o_chunks="%d" s_chunks="%d">`+"\n",
			g.id, g.chunks[schedule.In], g.chunks[schedule.Out], g.chunks[schedule.Scratch])
		for _, b := range g.blocks {
			fmt.Fprintf(&out, `    <tb id="%d" send="%d" recv="%d" chan="%d">`+"\n", b.id, b.send, b.recv, b.channel)
			for i, s := range b.steps {
				src, dst := s.operands()
				fmt.Fprintf(&out, `      <step s="%d" type="%s" srcbuf="%s" srcoff="%d" dstbuf="%s" dstoff="%d" cnt="%d" depid="%d" deps="%d" hasdep="%d"/>`+"\n",
					i, stepTypeNames[s.action], bufferNames[src.area], src.offset, bufferNames[dst.area], dst.offset,
					s.count, s.after.block, s.after.step, bit(s.announces))
			}
			out.WriteString("    </tb>\n")
		}
		out.WriteString("  </gpu>\n")
	}
	out.WriteString("</algo>\n")
	return out.Bytes()
}

func (d *document) formatHeader(out *bytes.Buffer, dialect Dialect) {
	coll, chunks := strings.ToLower(d.collective.String()), d.chunks
	if dialect == Tools && d.collective == schedule.ReduceScatter {
		coll = "reduce_scatter"
	}
	if dialect == RCCL && countsOneBlock(d.collective) {
		chunks /= d.ranks
	}
	fmt.Fprintf(out, `<algo name="%s" proto="%s" nchannels="%d" nchunksperloop="%d" ngpus="%d" coll="%s"`,
		escape(d.name), d.selection.Protocol, d.channels, chunks, d.ranks, coll)
	if dialect == Tools {
		fmt.Fprintf(out, ` inplace="%d"`, bit(d.placement == schedule.InPlace))
	} else {
		fmt.Fprintf(out, ` inplace="%d" outofplace="%d" minBytes="%d" maxBytes="%d"`,
			bit(d.placement != schedule.OutOfPlace), bit(d.placement != schedule.InPlace), d.selection.MinBytes, d.selection.MaxBytes)
	}
	if d.collective.Rooted() {
		fmt.Fprintf(out, ` root="%d"`, d.root)
	}
	out.WriteString(">\n")
}

// operands fills in those that the step ignores.
func (s *step) operands() (src, dst operand) {
	switch reads, writes := s.action.Has(schedule.Read), s.action.Has(schedule.Write); {
	case reads && writes:
		return s.src, s.dst
	case reads:
		return s.src, s.src
	case writes:
		return s.dst, s.dst
	}
	return operand{schedule.In, none}, operand{schedule.Out, none}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

func escape(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder does not fail
	return b.String()
}
