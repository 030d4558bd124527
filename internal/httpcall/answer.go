package httpcall

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// maxExcerpt is how many characters of a partner's text go into a reason.
const maxExcerpt = 200

// Plainly leaves out the local port, which would make one outage look new at every try.
func Plainly(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("timed out")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		return op.Err
	}
	return err
}

// StatusLine returns a status with its standard words, such as "201 Created".
func StatusLine(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// RetryAfter returns when an answer asks to be tried again, or zero if it doesn't say.
func RetryAfter(header http.Header) time.Time {
	text := header.Get("Retry-After")
	// Out of range, ParseUint gives its largest number, which a duration still holds.
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Now().Add(time.Duration(seconds) * time.Second)
	}
	date, _ := http.ParseTime(text) // zero if it is no date
	return date
}

// Line returns text as one line of valid, printable UTF-8.
func Line(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD")
}

// Excerpt returns the start of text as a [Line].
func Excerpt(text string) string {
	line := []rune(Line(text))
	if len(line) > maxExcerpt {
		return string(line[:maxExcerpt]) + "…"
	}
	return string(line)
}
