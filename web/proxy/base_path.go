package proxy

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A BasePath is the prefix of every path, such as /sluice. It is empty for a server at the root. It has no final
// slash, and no character that needs escaping in a URL, a cookie or HTML.
type BasePath string

var pathSegment = regexp.MustCompile(`^[A-Za-z0-9._~-]+$`)

// ParseBasePath reads a prefix, with or without its first and last slash.
func ParseBasePath(text string) (BasePath, error) {
	path := strings.TrimSpace(text)
	if path == "" || path == "/" {
		return "", nil
	}
	path = strings.TrimPrefix(path, "/")
	path = strings.TrimSuffix(path, "/")
	for segment := range strings.SplitSeq(path, "/") {
		if !pathSegment.MatchString(segment) || segment == "." || segment == ".." {
			return "", fmt.Errorf("%.100q is not a path such as /sluice or /tools/sluice, with only letters, digits and . _ ~ - in its parts", text)
		}
	}
	return BasePath("/" + path), nil
}

// Strip returns a copy of r without the prefix in its path and its Referer. It reports false if the path is not
// below the prefix.
func (b BasePath) Strip(r *http.Request) (*http.Request, bool) {
	if b == "" {
		return r, true
	}
	stripped := r.Clone(r.Context())
	if !b.stripURL(stripped.URL) {
		return r, false
	}
	stripped.Header.Del("Referer")
	referer, err := url.Parse(r.Referer())
	if err == nil && b.stripURL(referer) {
		stripped.Header.Set("Referer", referer.String())
	}
	return stripped, true
}

func (b BasePath) stripURL(u *url.URL) bool {
	if !strings.HasPrefix(u.EscapedPath(), string(b)+"/") {
		return false
	}
	u.Path = strings.TrimPrefix(u.Path, string(b))
	u.RawPath = strings.TrimPrefix(u.RawPath, string(b))
	return true
}

// linkAttributes are the attributes in which the console's pages have URLs.
var linkAttributes = []string{"href", "src", "action", "formaction", "data-unfinished"}

// AddToLinks adds the prefix to each link of a page that begins at the root. The page must have its quotation marks
// escaped, as html/template does, except around attributes. Then no user's text can look like a link.
func (b BasePath) AddToLinks(page []byte) []byte {
	if b == "" {
		return page
	}
	out := make([]byte, 0, len(page)+len(page)/8)
	for {
		before, after, found := bytes.Cut(page, []byte(`="/`))
		out = append(out, before...)
		if !found {
			return out
		}
		out = append(out, `="`...)
		if isLink(before, after) {
			out = append(out, b...)
		}
		out = append(out, '/')
		page = after
	}
}

// isLink reports whether the text around `="/` is a link to this server.
func isLink(before, after []byte) bool {
	isOtherHost := bytes.HasPrefix(after, []byte("/"))
	// As in <input value="a href="/>, where the quotation mark ends a value.
	isEndOfTag := bytes.HasPrefix(after, []byte(">"))
	attribute := before[bytes.LastIndexAny(before, " \t\r\n")+1:]
	return !isOtherHost && !isEndOfTag && slices.Contains(linkAttributes, string(attribute))
}

// AddToHeaders returns a writer that adds the prefix to the response's Location and to the paths of its cookies.
func (b BasePath) AddToHeaders(w http.ResponseWriter) http.ResponseWriter {
	if b == "" {
		return w
	}
	return &prefixWriter{ResponseWriter: w, prefix: string(b)}
}

type prefixWriter struct {
	http.ResponseWriter
	prefix      string
	wroteHeader bool
}

// Unwrap lets [http.ResponseController] reach the connection.
func (w *prefixWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *prefixWriter) WriteHeader(status int) {
	w.addPrefix()
	w.ResponseWriter.WriteHeader(status)
}

func (w *prefixWriter) Write(data []byte) (int, error) {
	w.addPrefix()
	return w.ResponseWriter.Write(data)
}

func (w *prefixWriter) addPrefix() {
	if w.wroteHeader {
		return
	}
	w.wroteHeader = true
	header := w.Header()
	if location := header.Get("Location"); strings.HasPrefix(location, "/") {
		header.Set("Location", w.prefix+location)
	}
	// A cookie's name and value cannot contain a semicolon.
	for i, cookie := range header["Set-Cookie"] {
		header["Set-Cookie"][i] = strings.Replace(cookie, "; Path=/", "; Path="+w.prefix+"/", 1)
	}
}
