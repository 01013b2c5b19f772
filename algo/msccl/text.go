package msccl

import (
	"bytes"
	"encoding/binary"
	"io"
	"unicode/utf16"
	"unicode/utf8"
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
	data = bytes.TrimPrefix(toUTF8(data), []byte("\uFEFF"))
	if bytes.IndexByte(data, '\n') < 0 {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return dropComments(data)
}

func lineAfter(text []byte) int { return 1 + bytes.Count(text, []byte("\n")) }

// toUTF8 goes by the bytes, since editors change the encoding and leave the declaration.
func toUTF8(data []byte) []byte {
	switch {
	case len(data) < 2:
		return data
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return fromUTF16(data, binary.LittleEndian)
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return fromUTF16(data, binary.BigEndian)
	case utf8.Valid(data):
		return data
	}
	text := make([]byte, 0, len(data))
	for _, latin1 := range data {
		text = utf8.AppendRune(text, rune(latin1))
	}
	return text
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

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
