package http

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/urltext"
)

// sampleURL checks a URL template, and returns it with "x" for each
// placeholder. Every request has the same scheme, user and host as this URL.
func sampleURL(t devices.Template) (*url.URL, error) {
	literals := t.Literals()
	_, rest := splitOrigin(literals[0])
	if len(literals) > 1 && rest == "" {
		return nil, errors.New("a placeholder cannot be used in the scheme or the host: write them out, up to a / or a ?")
	}
	return fullURL(strings.Join(literals, "x"))
}

// fullURL parses a URL that a request can be sent to.
func fullURL(text string) (*url.URL, error) {
	u, err := parseURL(text)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the URL must begin with http:// or https://")
	case u.Hostname() == "":
		return nil, errors.New("the URL has no host")
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return nil, errors.New("the URL's port must be from 1 to 65535")
		}
	}
	return u, nil
}

// splitOrigin cuts a URL where its host ends.
func splitOrigin(text string) (origin, rest string) {
	_, afterScheme, _ := strings.Cut(text, "://")
	end := strings.IndexAny(afterScheme, "/?#")
	if end < 0 {
		return text, ""
	}
	rest = afterScheme[end:]
	return text[:len(text)-len(rest)], rest
}

// parseURL first encodes the characters that an author may write but that are
// not valid in a URL, such as a space. Otherwise net/url would encode the whole
// path again from its decoded form, and a placeholder's %2F would become a
// slash.
func parseURL(text string) (*url.URL, error) {
	origin, rest := splitOrigin(text)
	u, err := url.Parse(origin + urltext.EscapeLiteral(rest))
	if err != nil {
		// Do not wrap the parser's error: it quotes the URL, including any
		// password.
		return nil, errors.New("this is not a valid URL: look for a line break, a bad host or port, a stray %, or a password that needs percent-encoding")
	}
	return u, nil
}

// escapeInURL escapes a value so that it stays within its path segment, query
// value or fragment.
func escapeInURL(before, value string) (string, error) {
	if strings.ContainsAny(before, "?#") {
		return urltext.EscapeQueryValue(value), nil
	}
	return url.PathEscape(value), nil
}

// checkPath refuses a URL whose placeholders could lead to a different path
// than the template's. template has the template's path segments. Escaping is
// not enough, because some servers decode a path before they route it.
func checkPath(u *url.URL, template []string) error {
	for i, segment := range pathSegments(u) {
		if i < len(template) && segment == template[i] {
			continue
		}
		if urltext.HasParentSegment(segment) || urltext.IsEmptySegment(segment) {
			return fmt.Errorf(`the path's segment %.100q could lead to another path; a placeholder must not leave it empty or ".", or put ".." in it`, segment)
		}
	}
	return nil
}

func pathSegments(u *url.URL) []string { return strings.Split(u.EscapedPath(), "/") }

// withoutUser drops the user and the password from a URL, or from a template of one.
func withoutUser(text string) string {
	origin, rest := splitOrigin(text)
	slashes := strings.Index(origin, "//")
	at := strings.LastIndex(origin, "@")
	if slashes < 0 || at < slashes {
		return text
	}
	return origin[:slashes+2] + origin[at+1:] + rest
}
