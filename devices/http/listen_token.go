package http

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/http"
	"strings"
)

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
