package tcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

func (h *handshake) say(b ...byte) {
	_, _ = h.transcript.Write(b)
	h.unsent = append(h.unsent, b...)
}

// flush leaves a failure for the next read to find.
func (h *handshake) flush() {
	_, _ = h.socket.Write(h.unsent)
	h.unsent = nil
}

func (h *handshake) hear(n int) []byte {
	b := make([]byte, n)
	if h.err != nil {
		return b
	}
	if _, err := io.ReadFull(h.socket, b); err != nil {
		h.err = fmt.Errorf("the handshake broke off: %w", err)
		clear(b)
	}
	_, _ = h.transcript.Write(b)
	return b
}

func (h *handshake) sayNonce() {
	var nonce [nonceBytes]byte
	_, _ = rand.Read(nonce[:]) // never fails
	h.say(nonce[:]...)
}

func (h *handshake) sayPreamble() { h.say(wire.AppendUint16([]byte(magic), version)...) }

func (h *handshake) hearPreamble() error {
	first := h.hear(len(magic))
	switch {
	case errors.Is(h.err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the peer said nothing in time, so it is frozen or no goccl process: %w", os.ErrDeadlineExceeded)
	case h.err != nil:
		return errHungUp
	case string(first) != magic:
		return fmt.Errorf("%w: it began with %q", ErrStranger, first)
	}
	if theirs := wire.Uint16(h.hear(2)); h.err == nil && theirs != version {
		return fmt.Errorf("%w: %d, and this process speaks %d", ErrVersion, theirs, version)
	}
	return h.err
}

func (h *handshake) sayIntroduction(i introduction) {
	address, _ := i.listening.MarshalBinary() // never fails
	h.say(wire.AppendUint64(nil, uint64(i.silence))...)
	for _, field := range [][]byte{address, i.hello} {
		h.say(wire.AppendUint16(nil, uint16(len(field)))...)
		h.say(field...)
	}
}

func (h *handshake) hearField() []byte {
	n := int(wire.Uint16(h.hear(2)))
	if n > MaxHello {
		h.err = fmt.Errorf("%w: a hello of %d bytes is %w of %d", ErrStranger, n, ErrTooLong, MaxHello)
		return nil
	}
	return h.hear(n)
}

// hearProven reads an introduction, and believes it only if the proof after it holds.
func (h *handshake) hearProven(role string) (introduction, error) {
	silence := time.Duration(wire.Uint64(h.hear(8)))
	address, hello := h.hearField(), h.hearField()
	want := h.proof(role)
	got := h.hear(sha256.Size)
	if h.err != nil {
		return introduction{}, h.err
	}
	if !hmac.Equal(got, want) {
		return introduction{}, ErrSecret
	}
	peer := introduction{silence: silence, hello: hello}
	if err := peer.listening.UnmarshalBinary(address); err != nil {
		return introduction{}, fmt.Errorf("%w: its address: %w", ErrProtocol, err)
	}
	return peer, nil
}
