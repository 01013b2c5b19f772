package recording

import (
	"bufio"
	"compress/flate"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goccl/goccl/coll/diff/internal/observed"
)

// A Writer makes a recording. The file appears whole in Finish, or not at all.
type Writer struct {
	path     string
	draft    *os.File
	out      *summingWriter
	deflater *flate.Writer
	limit    int // of the file's bytes
	data     int // bytes of all entries

	omitted, omittedWrong int
}

// summingWriter keeps its first error for Flush.
type summingWriter struct {
	file  *bufio.Writer
	sum   hash.Hash
	bytes int
}

func (w *summingWriter) Write(p []byte) (int, error) {
	w.sum.Write(p)
	w.bytes += len(p)
	return w.file.Write(p)
}

func errExists(path string) error {
	return fmt.Errorf("%s: %w, and a recording never replaces a file", path, fs.ErrExist)
}

// Create starts a recording at a path where nothing is yet.
func Create(path string, origin Origin) (*Writer, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, errExists(path)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if _, name := filepath.Split(path); name == "" || name == "." || name == ".." {
		return nil, fmt.Errorf("%s names a directory, and a recording is a file", path)
	}
	path, err := filepath.Abs(path) // the program may change its directory
	if err != nil {
		return nil, err
	}
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".goccl-"+rand.Text()+".part"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	w := &Writer{path: path, draft: draft, limit: maxFileBytes, out: &summingWriter{file: bufio.NewWriter(draft), sum: sha256.New()}}
	_, _ = w.out.Write(binary.LittleEndian.AppendUint32([]byte(magic), Version))
	w.deflater, _ = flate.NewWriter(w.out, flate.DefaultCompression) // only a bad level fails
	w.write(entry{Origin: &origin}, nil)
	return w, nil
}

// Add appends a call. If that would pass a limit of the format, it only counts it, and returns false.
func (w *Writer) Add(c *observed.Call, wrong bool) bool {
	call, blobs := encodeCall(c)
	if blobs.used <= maxCallBytes && w.write(entry{Call: call}, blobs) {
		return true
	}
	if w.omitted++; wrong {
		w.omittedWrong++
	}
	return false
}

// spareBytes leaves room for what the compressor holds back, and for the file's end.
const spareBytes = 1 << 20

func (w *Writer) write(e entry, b *blobs) bool {
	var (
		list       [][]byte
		size, used int
	)
	if b != nil {
		list, used = b.list, b.used
	}
	for _, blob := range list {
		e.Blobs, size = append(e.Blobs, len(blob)), size+len(blob)
	}
	text, _ := json.Marshal(e) // these types always marshal
	size, used = size+len(text), used+len(text)
	if e.Call != nil && (len(text) > maxTextBytes || w.out.bytes+size+spareBytes > w.limit || w.data+used+spareBytes > maxDataBytes) {
		return false
	}
	w.data += used
	_, _ = w.deflater.Write(append(binary.AppendUvarint(nil, uint64(len(text))), text...))
	for _, blob := range list {
		_, _ = w.deflater.Write(blob) // Close reports the first error
	}
	return true
}

// Finish completes the file and gives it its name.
func (w *Writer) Finish(summary Summary) error {
	defer w.Discard()
	summary.Omitted, summary.OmittedWrong = w.omitted, w.omittedWrong
	w.write(entry{Summary: &summary}, nil)
	err := w.deflater.Close()
	_, _ = w.out.Write([]byte(endMark))
	_, _ = w.out.Write(w.out.sum.Sum(nil))
	if err == nil {
		err = errors.Join(w.out.file.Flush(), w.draft.Sync(), w.draft.Close())
	}
	if err == nil {
		err = publish(w.draft.Name(), w.path)
	}
	if errors.Is(err, fs.ErrExist) {
		return errExists(w.path)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", w.path, err)
	}
	return nil
}

// publish gives the draft its name, unless a file has taken that meanwhile.
func publish(draft, path string) error {
	if err := os.Link(draft, path); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// Where there are no hard links, claim the name and then replace the claim.
	claim, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = errors.Join(claim.Close(), os.Rename(draft, path)); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// Discard drops an unfinished recording. It is safe to repeat, after Finish and on nil.
func (w *Writer) Discard() {
	if w != nil {
		_ = w.draft.Close()
		_ = os.Remove(w.draft.Name())
	}
}
