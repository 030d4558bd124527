package http

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/urltext"
)

// sampleURL checks a URL template, and returns it with a letter for each
// placeholder. Its scheme, user and host are those of every request.
func sampleURL(t devices.Template) (*url.URL, error) {
	literals := t.Literals()
	if _, rest := splitOrigin(literals[0]); len(literals) > 1 && rest == "" {
		return nil, errors.New("a placeholder cannot stand in the scheme or the host: write them out, up to a / or a ?")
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
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port must be from 1 to 65535")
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

// parseURL first encodes what an author may write but a URL may not hold, such
// as a space. On meeting one, net/url would encode the path anew from its
// decoded form, and so turn a placeholder's %2F back into a slash.
func parseURL(text string) (*url.URL, error) {
	origin, rest := splitOrigin(text)
	u, err := url.Parse(origin + urltext.Literal(rest))
	if err != nil {
		// The parser's error quotes the text, and with it any password.
		return nil, errors.New("this is not a valid URL: look for a line break, a bad host or port, a stray %, or a password that needs percent-encoding")
	}
	return u, nil
}

// escapeInURL keeps a value within the path segment, query value or fragment
// that it lands in.
func escapeInURL(before, value string) (string, error) {
	if strings.ContainsAny(before, "?#") {
		return urltext.QueryValue(value), nil
	}
	return url.PathEscape(value), nil
}

// checkPath refuses a URL whose placeholders could lead to another path than the
// template's, whose segments are given. Escaping does not prevent that, since
// some servers decode a path before they route it.
func checkPath(u *url.URL, template []string) error {
	for i, segment := range pathSegments(u) {
		if i < len(template) && segment == template[i] {
			continue
		}
		if urltext.Climbs(segment) || urltext.Vanishes(segment) {
			return fmt.Errorf(`the path's segment %.100q could lead to another path; a placeholder must not leave it empty or ".", or put ".." in it`, segment)
		}
	}
	return nil
}

func pathSegments(u *url.URL) []string { return strings.Split(u.EscapedPath(), "/") }

// withoutUser drops the user and the password from a URL, or from a template of one.
func withoutUser(text string) string {
	origin, rest := splitOrigin(text)
	slashes, at := strings.Index(origin, "//"), strings.LastIndex(origin, "@")
	if slashes < 0 || at < slashes {
		return text
	}
	return origin[:slashes+2] + origin[at+1:] + rest
}
