package route

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluice-engine/sluice/web/problem"
)

// WriteJSON writes value as the response. If it cannot be encoded, nothing is written.
func WriteJSON(w http.ResponseWriter, status int, value any) error {
	return WriteJSONAs(w, status, "application/json", value)
}

// WriteJSONAs is [WriteJSON] with another content type.
func WriteJSONAs(w http.ResponseWriter, status int, contentType string, value any) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	Write(w, status, contentType, out.Bytes())
	return nil
}

// Write writes a complete response.
func Write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has disconnected
}

// Map converts a list for a response. The result is never nil, so an empty list is [] in JSON.
func Map[A, B any](list []A, convert func(A) B) []B {
	converted := make([]B, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// LocalPath returns target if it is a path on this site, and otherwise "/". Browsers read a backslash as a slash
// and drop tabs and line ends, so either could turn a path into another host's address.
func LocalPath(target string) string {
	if !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//") ||
		strings.ContainsFunc(target, func(c rune) bool { return c == '\\' || unicode.IsControl(c) }) {
		return "/"
	}
	return target
}

// Redirect sends the browser to path, which it does not clean or check.
func Redirect(w http.ResponseWriter, path string) error {
	w.Header().Set("Location", path)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// RetryAfterSeconds is the Retry-After header for a sender that meets a full quota or a busy node.
const RetryAfterSeconds = "5"

// Busy returns the problem for a request that the node has no capacity for, and sets Retry-After.
func Busy(w http.ResponseWriter, cause any) error {
	w.Header().Set("Retry-After", RetryAfterSeconds)
	return problem.New(http.StatusServiceUnavailable, "%v; try again shortly", cause)
}
