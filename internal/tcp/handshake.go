package tcp

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/netip"
	"time"
)

// A handshake is four messages:
//
//	dialler:  magic, version, tag, nonce
//	listener: magic, version, verdict, nonce
//	dialler:  introduction, proof
//	listener: verdict, introduction, proof
//
// A proof is the HMAC of all that came before it. The dialler's comes first, so that
// a stranger who calls learns nothing from which to guess a weak secret. The magic and
// the version stay where they are in every version.
const (
	magic      = "goccl\x00\r\n"
	version    = 1
	nonceBytes = 32
)

type verdict byte

const (
	welcome verdict = iota
	otherVersion
	otherJob
	wrongSecret
	crossed
	refused
)

// errHungUp is a listener's hanging up before its first word, as a crowded one does.
var errHungUp = fmt.Errorf("%w: it hung up", ErrStranger)

// introduction is what each end says of itself.
type introduction struct {
	silence   time.Duration
	listening netip.AddrPort // zero if it does not listen
	hello     []byte         // or the reason for a refusal
}

// handshake is one end's state. After a failure to read, reads give zeros.
type handshake struct {
	socket     io.ReadWriter
	job        Job
	transcript hash.Hash
	key        [32]byte
	unsent     []byte
	err        error
}

func newHandshake(socket io.ReadWriter, job Job) *handshake {
	return &handshake{socket: socket, job: job, transcript: hmac.New(sha256.New, job.Secret[:])}
}

// dial runs the dialler's side.
func (h *handshake) dial(own introduction) (introduction, error) {
	h.sayPreamble()
	h.say(h.job.Tag[:]...)
	h.sayNonce()
	h.flush()
	if err := h.hearPreamble(); err != nil {
		return introduction{}, err
	}
	first := verdict(h.hear(1 + nonceBytes)[0])
	if h.err != nil || first != welcome {
		return introduction{}, h.failure(first)
	}
	h.sayIntroduction(own)
	h.say(h.proof("dialler")...)
	h.flush()
	h.deriveKey()

	last := verdict(h.hear(1)[0])
	if last == wrongSecret {
		return introduction{}, ErrSecret
	}
	peer, err := h.hearProven("listener")
	switch {
	case err != nil:
		return introduction{}, err
	case last == refused:
		return introduction{}, &RefusedError{decodeReason(peer.hello)}
	case last == crossed:
		return introduction{}, errCrossed
	case last != welcome:
		return introduction{}, h.failure(last)
	}
	return peer, nil
}

func (h *handshake) failure(v verdict) error {
	switch {
	case h.err != nil:
		return h.err
	case v == otherJob:
		return ErrOtherJob
	}
	return fmt.Errorf("%w: it gave the unknown verdict %d", ErrStranger, v)
}

// challenge runs the listener's side up to the point where the dialler has named the job.
func (h *handshake) challenge() error {
	v, err := welcome, h.hearPreamble()
	switch {
	case errors.Is(err, ErrVersion):
		v = otherVersion
	case err != nil:
		return err
	default:
		tag := h.hear(len(h.job.Tag) + nonceBytes)[:len(h.job.Tag)]
		if h.err != nil {
			return h.err
		}
		if !hmac.Equal(tag, h.job.Tag[:]) {
			v, err = otherJob, ErrOtherJob
		}
	}
	h.sayPreamble()
	h.say(byte(v))
	h.sayNonce()
	h.flush()
	return err
}

// verify follows challenge, and checks the dialler's proof.
func (h *handshake) verify() (introduction, error) {
	peer, err := h.hearProven("dialler")
	if errors.Is(err, ErrSecret) {
		h.say(byte(wrongSecret))
		h.flush()
	}
	h.deriveKey()
	return peer, err
}

// conclude returns the listener's last message.
func (h *handshake) conclude(v verdict, own introduction) []byte {
	h.say(byte(v))
	h.sayIntroduction(own)
	h.say(h.proof("listener")...)
	return h.unsent
}

func (h *handshake) proof(role string) []byte {
	_, _ = io.WriteString(h.transcript, role)
	return h.transcript.Sum(nil)
}

// deriveKey follows the dialler's proof at both ends. The key is never sent.
func (h *handshake) deriveKey() { h.key = [32]byte(h.proof("session")) }
