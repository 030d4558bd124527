// Package webhook checks the signatures of webhooks, and finds their delivery ids. It does no I/O.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/internal/units"
)

// A Scheme is one way in which senders sign requests.
type Scheme struct {
	// Headers are the headers that may carry a signature.
	Headers []string
	// Timestamped is true if the signature covers the time of sending.
	Timestamped bool
	// EmptyReply is true if the sender requires status 200 and an empty body as
	// its acknowledgement.
	EmptyReply bool

	hash func() hash.Hash
	// key turns a secret as users write it into an HMAC key.
	key func(secret string) ([]byte, error)
	// parse reads the headers. Its errors do not quote them.
	parse func(http.Header) (signedHeaders, error)
	// inspect reads a verified body. It is nil if the scheme needs nothing from
	// the body.
	inspect func(body []byte) Delivery
}

// signedHeaders is what a request's headers say, before it is verified.
type signedHeaders struct {
	signatures [][]byte
	// prefix is the text that is signed before the body.
	prefix string
	// timestamp is in Unix seconds, as it was sent.
	timestamp string
	// id and origin are as in [Delivery], if a header gives them.
	id, origin string
}

// A Delivery describes a verified request.
type Delivery struct {
	// ID is the same in a redelivery, or empty if there is none. Origin names the kind of id.
	ID, Origin string
	// Handshake marks a request with which the sender tests the address. It is
	// answered with Reply, and is not stored.
	Handshake bool
	Reply     string
}

// Key returns the HMAC key for a secret. Its error does not quote the secret.
func (s Scheme) Key(secret string) ([]byte, error) { return s.key(secret) }

// A Verifier checks the requests of one sender.
type Verifier struct {
	Scheme Scheme
	// Keys are from [Scheme.Key]. A signature by any of them is enough.
	Keys [][]byte
	// Tolerance is how far a timestamp may be from the present, in either direction.
	Tolerance time.Duration
}

// A Request has well-formed headers, and a body that is not verified yet.
type Request struct {
	verifier *Verifier
	headers  signedHeaders
	// compressed has one HMAC for each key, once [Request.Compressed] is called.
	compressed []hash.Hash
}

// Begin checks all that can be checked without the body.
func (v *Verifier) Begin(header http.Header, now time.Time) (*Request, error) {
	c, err := v.Scheme.parse(header)
	if err != nil {
		return nil, err
	}
	if v.Scheme.Timestamped {
		if err := v.checkTimestamp(c.timestamp, now); err != nil {
			return nil, err
		}
	}
	return &Request{verifier: v, headers: c}, nil
}

func (v *Verifier) checkTimestamp(timestamp string, now time.Time) error {
	// 33 bits are enough until the year 2242, and the age below cannot overflow.
	seconds, err := strconv.ParseUint(timestamp, 10, 33)
	if err != nil {
		return errors.New("the timestamp is missing, or is not in seconds since 1970")
	}
	age := time.Duration(now.Unix()-int64(seconds)) * time.Second
	if age.Abs() <= v.Tolerance {
		return nil
	}
	direction := "old"
	if age < 0 {
		direction = "in the future"
	}
	return fmt.Errorf("the timestamp is %s %s, and the tolerance is %s; if the request is new, check the clocks",
		units.FormatDuration(age.Abs()), direction, units.FormatDuration(v.Tolerance))
}

// Compressed returns a writer for the body as it was sent, if that was compressed.
// Some senders sign those bytes and others the decompressed ones, so [Request.Verify] accepts both.
func (r *Request) Compressed() io.Writer {
	r.compressed = r.newMACs()
	return writeToAll(r.compressed)
}

// Verify checks the signature of the decompressed body, in constant time.
func (r *Request) Verify(body []byte) (Delivery, error) {
	macs := r.newMACs()
	_, _ = writeToAll(macs).Write(body) // a hash returns no error
	if !r.matches(macs) && !r.matches(r.compressed) {
		return Delivery{}, errors.New("the signature does not match the body; the secret may be wrong")
	}

	scheme := r.verifier.Scheme
	delivery := Delivery{ID: r.headers.id, Origin: r.headers.origin}
	if scheme.inspect != nil {
		delivery = scheme.inspect(body)
	}
	if delivery.ID == "" && scheme.Timestamped {
		// The same body at the same second is a replay. Without a timestamp it could be a second event.
		digest := sha256.Sum256(body)
		delivery.ID = r.headers.timestamp + "-" + hex.EncodeToString(digest[:16])
		delivery.Origin = "signed request"
	}
	return delivery, nil
}

func (r *Request) newMACs() []hash.Hash {
	macs := make([]hash.Hash, len(r.verifier.Keys))
	for i, key := range r.verifier.Keys {
		macs[i] = hmac.New(r.verifier.Scheme.hash, key)
		macs[i].Write([]byte(r.headers.prefix))
	}
	return macs
}

func (r *Request) matches(macs []hash.Hash) bool {
	for _, mac := range macs {
		want := mac.Sum(nil)
		for _, signature := range r.headers.signatures {
			if hmac.Equal(signature, want) {
				return true
			}
		}
	}
	return false
}

func writeToAll(macs []hash.Hash) io.Writer {
	writers := make([]io.Writer, len(macs))
	for i, mac := range macs {
		writers[i] = mac
	}
	return io.MultiWriter(writers...)
}
