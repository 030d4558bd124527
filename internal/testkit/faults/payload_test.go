//go:build linux

package faults

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
)

// A payload is a message's body. Each begins with {"n":NUMBER, once it is decompressed or after the start of MSH.
type payload struct {
	bytes          []byte
	sent, expected Body
}

// batchSize is how many messages most calls to the API bring.
const batchSize = 50

func newBody(size int, digest []byte) Body {
	return Body{Size: size, Digest: binary.BigEndian.Uint64(digest)}
}

// verbatim is a payload that is delivered as it was sent.
func verbatim(text []byte) payload {
	digest := sha256.Sum256(text)
	body := newBody(len(text), digest[:])
	return payload{bytes: text, sent: body, expected: body}
}

func small(message int) payload {
	return verbatim(fmt.Appendf(nil, `{"n":%d,"padding":""}`, message))
}

// padded makes the messages of every third call large enough together to be stored by COPY.
func padded(message int) payload {
	if message/batchSize%3 != 0 {
		return small(message)
	}
	padding := strings.Repeat(fmt.Sprintf("%09d ", message), 230)
	return verbatim(fmt.Appendf(nil, `{"n":%d,"padding":"%s"}`, message, padding))
}

// These devices pass an ordinary order unchanged. For a poison one they need
// gigabytes, or the script never ends.
const (
	costlyFilter = `type: filter, keep: '.price * .qty > 0'`
	costlyScript = `type: script, source: 'while (msg.body.spin); "1".padStart(msg.body.qty * 4, "é")'`
)

// isPoison picks messages that have others of their key on both sides.
func isPoison(message int) bool { return message%20 == 5 }

func sometimesPoison(message int) payload {
	if !isPoison(message) {
		return verbatim(fmt.Appendf(nil, `{"n":%d,"price":2,"qty":3}`, message))
	}
	spin := message/20%4 == 1
	return verbatim(fmt.Appendf(nil, `{"n":%d,"price":"19.99","qty":400638133,"spin":%t}`, message, spin))
}

func gzipped(text []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(text) // a buffer takes all
	_ = w.Close()
	return packed.Bytes()
}

// block is 512 KB of text, and the same as a gzip member.
var block = sync.OnceValues(func() (text, packed []byte) {
	text = bytes.Repeat([]byte("0123456789abcde\n"), 32<<10)
	return text, gzipped(text)
})

// compressed expands to 512 KB, or to so many megabytes in every eighth call.
func compressed(message, megabytes int) payload {
	blocks := 1
	if message/batchSize%8 == 1 {
		blocks = 2 * megabytes
	}
	head := fmt.Appendf(nil, `{"n":%d,`, message)
	text, packed := block()
	p := verbatim(append(gzipped(head), bytes.Repeat(packed, blocks)...))
	digest := sha256.New()
	digest.Write(head)
	for range blocks {
		digest.Write(text)
	}
	p.expected = newBody(len(head)+blocks*len(text), digest.Sum(nil))
	return p
}

// large is random bytes, so that a piece in the wrong position changes the digest.
// Most of its sizes are at the edge of a piece.
func large(message int) payload {
	const piece = 60 << 10
	sizes := []int{piece + 1, 5 << 20, piece, 2 * piece, piece - 1, 2*piece + 1, 1 << 20, 100, 3*piece - 1, 300 << 10, 10 * piece}
	text := make([]byte, sizes[message%len(sizes)])
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(message))
	_, _ = rand.NewChaCha8(seed).Read(text) // it never fails
	copy(text, fmt.Sprintf(`{"n":%d,`, message))
	return verbatim(text)
}

// headSize is enough of a body for [number].
const headSize = 64

// messageNumber reads the message's number from the start of its body. It is -1 for any other text.
func messageNumber(head []byte) int {
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		r, err := gzip.NewReader(bytes.NewReader(head))
		if err != nil {
			return -1
		}
		head, _ = io.ReadAll(r) // the rest of the stream is missing
	}
	first, _, _ := bytes.Cut(bytes.TrimPrefix(head, []byte(hl7Start)), []byte(","))
	n, err := strconv.Atoi(strings.TrimPrefix(string(first), `{"n":`))
	if err != nil {
		return -1
	}
	return n
}

// readBody reads a body to its end, and keeps none of it.
func readBody(from io.Reader) (message int, body Body, err error) {
	head, err := io.ReadAll(io.LimitReader(from, headSize))
	if err != nil {
		return 0, Body{}, err
	}
	digest := sha256.New()
	digest.Write(head)
	rest, err := io.Copy(digest, from)
	return messageNumber(head), newBody(len(head)+int(rest), digest.Sum(nil)), err
}
