package http

import (
	"errors"
	"mime"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// errUnexpectedHTML is the error when a setting expects data and the reply is a web page.
var errUnexpectedHTML = devices.Permanent(errors.New("its reply is an HTML page; if that is right, set the header Accept to text/html"))

var htmlStart = regexp.MustCompile(`(?is)^\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype\s+html|html)[\s>]`)

// isUnexpectedHTML reports whether the reply is a web page that the request did not ask
// for. A gateway's maintenance or sign-in page often has the status 200.
// Content-Type is not used, because some servers label all their replies
// text/html.
func (r *reply) isUnexpectedHTML() bool {
	text := formats.TextOrBytes(r.body, r.charset())
	return !r.askedForHTML() && htmlStart.Match(text[:min(len(text), 1024)])
}

func (r *reply) askedForHTML() bool {
	for name, values := range r.Request.Header {
		// The name is spelled as in the channel file, so Header.Get may not find
		// it.
		if strings.EqualFold(name, "Accept") && strings.Contains(strings.ToLower(values[0]), "text/html") {
			return true
		}
	}
	return false
}

// mediaType returns the reply's media type, or "" if it is missing or
// malformed.
func (r *reply) mediaType() string {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType
}

// charset returns the charset that the reply's Content-Type names, or "" if the body reads the same without it.
func (r *reply) charset() string {
	body := devices.NewMessage(r.body)
	formats.SetCharset(body, formats.CharsetOfContentType(r.Header.Get("Content-Type")))
	return body.Charset()
}
