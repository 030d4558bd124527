package http

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
)

// A Signature says how callers sign the body.
type Signature struct {
	Secret   devices.Secret `yaml:"secret" required:"true" doc:"The key that the caller signs with."`
	Header   string         `yaml:"header" required:"true" doc:"The header that has the signature."`
	Hash     string         `yaml:"hash" enum:"sha1,sha256,sha512" doc:"The hash function."`
	Encoding string         `yaml:"encoding" enum:"hex,base64" doc:"How the signature is written."`
	Prefix   string         `yaml:"prefix" doc:"What stands before the signature in the header, such as sha256=."`
}

// SetDefaults gives the values of the keys that a file leaves out.
func (s *Signature) SetDefaults() { s.Hash, s.Encoding = "sha256", "hex" }

// Validate implements [devices.Validator].
func (s Signature) Validate() []devices.Problem {
	return append(require(trimmed(s.Secret) != "", "anyone can sign with a blank secret: give it a value", "secret"),
		require(httpguts.ValidHeaderFieldName(s.Header), notHeaderName, "header")...)
}

// claimed returns the signature in a request's header, or nil if it has none of the right form.
func (s *Signature) claimed(header http.Header) []byte {
	decode := hex.DecodeString
	if s.Encoding == "base64" {
		decode = base64.StdEncoding.DecodeString
	}
	text, prefixed := strings.CutPrefix(header.Get(s.Header), s.Prefix)
	if signature, err := decode(text); prefixed && err == nil && len(signature) > 0 {
		return signature
	}
	return nil
}

// signs compares in constant time.
func (s *Signature) signs(header http.Header, body []byte) bool {
	hashes := map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}
	mac := hmac.New(hashes[s.Hash], []byte(s.Secret))
	mac.Write(body)
	return hmac.Equal(s.claimed(header), mac.Sum(nil))
}

// hasToken compares digests, so that its time tells nothing, not even the token's length.
func (c ListenConfig) hasToken(header http.Header) bool {
	var given string
	if c.TokenHeader != "" {
		given = header.Get(c.TokenHeader)
	} else if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(trimmed(c.Token)))
	return hmac.Equal(got[:], want[:])
}
