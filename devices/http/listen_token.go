package http

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/http"
	"strings"
)

// hasToken reports whether the request has the right token. It compares
// digests, so its timing reveals nothing, not even the token's length.
func (c ListenConfig) hasToken(header http.Header) bool {
	var given string
	if c.TokenHeader != "" {
		given = header.Get(c.TokenHeader)
	} else {
		scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
		if strings.EqualFold(scheme, "Bearer") {
			given = strings.TrimSpace(token)
		}
	}
	got := sha256.Sum256([]byte(given))
	want := sha256.Sum256([]byte(trimmed(c.Token)))
	return hmac.Equal(got[:], want[:])
}
