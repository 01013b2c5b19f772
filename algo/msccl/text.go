package msccl

import (
	"bytes"
	"io"

	"github.com/goccl/goccl/internal/textfile"
)

// readText returns a file as UTF-8, without its comments but with all its lines.
func readText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, errorAt(lineAfter(data), "the file is over the limit of %d MiB", maxFileBytes>>20)
	}
	return dropComments(textfile.Decode(data))
}

func lineAfter(text []byte) int { return textfile.LineAfter(text) }

// dropComments works in place. RCCL allows "--" in a comment, and encoding/xml does not.
func dropComments(text []byte) ([]byte, error) {
	kept := text[:0]
	for {
		before, rest, found := bytes.Cut(text, []byte("<!--"))
		if kept = append(kept, before...); !found {
			return kept, nil
		}
		var comment []byte
		if comment, text, found = bytes.Cut(rest, []byte("-->")); !found {
			return nil, errorAt(lineAfter(kept), "the comment never ends")
		}
		for range lineAfter(comment) - 1 {
			kept = append(kept, '\n')
		}
	}
}
