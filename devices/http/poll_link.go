package http

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/network/urltext"
)

var (
	// linkValue matches one link of a Link header (RFC 8288), and its parameters.
	linkValue     = regexp.MustCompile(`<([^>]*)>((?:[^,"<]|"(?:[^"\\]|\\.)*")*)`)
	linkParameter = regexp.MustCompile(`;\s*([^\s=;]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*))`)
)

// nextLink returns the target of the first link whose relation is next, or "".
func nextLink(headers []string) string {
	for _, link := range linkValue.FindAllStringSubmatch(strings.Join(headers, ","), -1) {
		for _, parameter := range linkParameter.FindAllStringSubmatch(link[2], -1) {
			relations := strings.Fields(strings.ToLower(parameter[2] + parameter[3]))
			if strings.EqualFold(parameter[1], "rel") && slices.Contains(relations, "next") {
				return link[1]
			}
		}
	}
	return ""
}

// resolveLink returns the URL that a link on the page base leads to. It must be on the
// same server, because the request carries the channel's credentials.
func resolveLink(base *url.URL, link string) (*url.URL, error) {
	origin, rest := "", strings.TrimSpace(link)
	if scheme, _, _ := strings.Cut(strings.ToLower(rest), "://"); scheme == "http" || scheme == "https" {
		origin, rest = splitOrigin(rest)
	}
	u, err := base.Parse(origin + urltext.EscapeLiteral(rest))
	if err != nil {
		return nil, errors.New("its link to the next page is not a valid URL")
	}
	if serverOf(u) != serverOf(base) {
		return nil, fmt.Errorf("its link to the next page leads to %.100s, and only links to %s are followed", serverOf(u), serverOf(base))
	}
	u.User = nil
	u.Fragment = ""
	return u, nil
}

// serverOf returns a URL's scheme, host and port, in one spelling.
func serverOf(u *url.URL) string {
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}
