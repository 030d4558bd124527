package http

import (
	"errors"
	"mime"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/plaintext"
)

// errPage is the failure of a setting that expects data and meets a web page.
var errPage = devices.Permanent(errors.New("its reply is an HTML page; if that is right, set the header Accept to text/html"))

var pageStart = regexp.MustCompile(`(?is)^\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype\s+html|html)[\s>]`)

// isPage reports whether the reply is a web page that the request did not ask for.
// A gateway's maintenance or sign-in page often comes with a 200.
// Content-Type does not decide, since some servers label all their replies text/html.
func (r *reply) isPage() bool {
	text := plaintext.Unmarked(r.body)
	return !r.askedForPage() && pageStart.Match(text[:min(len(text), 1024)])
}

func (r *reply) askedForPage() bool {
	for name, values := range r.Request.Header {
		// The header has the spelling that the channel gave it.
		if strings.EqualFold(name, "Accept") && strings.Contains(strings.ToLower(values[0]), "text/html") {
			return true
		}
	}
	return false
}

// mediaType is empty if the reply names none that can be read.
func (r *reply) mediaType() string {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType
}
