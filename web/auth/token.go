package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// A Fingerprint identifies a text that must not be stored, such as a secret.
type Fingerprint [sha256.Size]byte

// Digest returns the fingerprint of a text.
func Digest(text string) Fingerprint { return sha256.Sum256([]byte(text)) }

// BearerToken returns the token in the request's Authorization header, or "".
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

// SameToken reports whether text is the token, ignoring white space around either. An empty text never matches.
// It compares digests in constant time, so its duration does not reveal even the token's length.
func SameToken(text, token string) bool {
	got := Digest(strings.TrimSpace(text))
	want := Digest(strings.TrimSpace(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.TrimSpace(text) != ""
}
