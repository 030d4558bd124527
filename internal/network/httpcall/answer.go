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

// maxExcerpt is how many characters of a partner's response are quoted in a reason.
const maxExcerpt = 200

// SimplifyError returns a network error without the local port. The port changes with every
// attempt, and would make one outage look like many different errors.
func SimplifyError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("timed out")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		return op.Err
	}
	return err
}

// StatusLine returns a status with its standard text, such as "201 Created".
func StatusLine(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// RetryAfter returns the time that a Retry-After header names, or zero if there is none.
func RetryAfter(header http.Header) time.Time {
	text := header.Get("Retry-After")
	// For a number out of range ParseUint returns its maximum, which still fits in a duration.
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Now().Add(time.Duration(seconds) * time.Second)
	}
	date, _ := http.ParseTime(text) // zero if it is not a date
	return date
}

// OneLine returns text as one line of valid, printable UTF-8.
func OneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD")
}

// Excerpt returns the start of text as a [OneLine].
func Excerpt(text string) string {
	line := []rune(OneLine(text))
	if len(line) > maxExcerpt {
		return string(line[:maxExcerpt]) + "…"
	}
	return string(line)
}
