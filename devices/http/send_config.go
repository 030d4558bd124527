package http

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/into"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// SendConfig holds the settings of an http-send device.
type SendConfig struct {
	URL          devices.Template            `yaml:"url" required:"true" doc:"Where to send; a user and password in it become basic authentication. Placeholders may follow the host, and are percent-encoded. A value that makes a path segment empty, . or .. errors the message, also in an encoded form."`
	Method       string                      `yaml:"method" enum:"GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS" doc:"The request's method. GET and HEAD send no body."`
	Headers      map[string]devices.Template `yaml:"headers" doc:"Headers to send, spelled as written. They replace the default Content-Type, Idempotency-Key, User-Agent and traceparent. Host cannot have a placeholder, and a control character in a value errors the message."`
	Body         devices.Expression          `yaml:"body" jq:"sent" doc:"What to send in place of the message's body: a string as it is, anything else as JSON. The message stays as it is. Placeholders in url and headers still read the message."`
	Charset      string                      `yaml:"charset" doc:"The charset to send the text in, such as windows-1252. A character that it lacks errors the message. By default it is the one that the header Content-Type or an XML declaration names, or else the bytes stay as they are."`
	Auth         *Auth                       `yaml:"auth" doc:"How to sign in: one of basic, bearer and oauth2."`
	TLS          httpcall.TLS                `yaml:"tls" doc:"A private authority, or a client certificate. The files are read again when they change."`
	OnReply      []Rule                      `yaml:"on_reply" doc:"Rules that say what a reply means. The first rule whose status and when both match decides. No rule applies when there is no reply."`
	Into         into.Target                 `yaml:"into" doc:"Where the reply goes: body, body.NAME or meta.NAME. Its status becomes the metadata http_status. body.NAME needs a body that is a JSON object, and keeps its other bytes."`
	ReplyHeaders []string                    `yaml:"reply_headers" doc:"Headers of the reply to keep as metadata: Location becomes reply_location. A missing header removes the entry. A name that ends in a word such as cookie, token or secret restricts the message."`
	PassReply    bool                        `yaml:"pass_reply" doc:"As into: body, but an HTML page is kept too."`
}

// PassesReply reports whether the partner's reply, which may repeat a secret, goes into the message.
func (c SendConfig) PassesReply() bool { return c.target() != "" || len(c.ReplyHeaders) > 0 }

// SendKind returns the http-send kind.
func SendKind() devices.Kind {
	return devices.DestinationKind("http-send", "Sends each message as an HTTP request.",
		SendConfig{Method: http.MethodPost}, openSender)
}

// Describe implements [devices.Describer].
func (c SendConfig) Describe() string { return c.Method + " " + withoutUser(c.URL.String()) }

// Validate implements [devices.Validator].
func (c SendConfig) Validate() []devices.Problem {
	problems := slices.Concat(
		devices.Require(c.Body == nil || !c.isLookup(), c.Method+" sends no body: remove this, or use POST", "body"),
		devices.Require(!query.HasPlaceholder(c.Body), `body is jq, and takes no {{ }}: inside a string write \(.name)`, "body"),
		c.replyProblems(), c.ruleProblems(), formats.CharsetProblems(c.Charset),
	)
	if c.URL != nil {
		problems = append(problems, c.urlProblems()...)
	}
	seen := make(map[string]bool)
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		canonical := http.CanonicalHeaderKey(name)
		text := headerProblem(canonical, c.Headers[name])
		if seen[canonical] {
			text = "this header is set twice, because header names ignore case: keep one"
		} else if canonical == "Authorization" && c.Auth != nil {
			text = "auth sets this header: keep one of the two"
		}
		seen[canonical] = true
		if text != "" {
			problems = append(problems, devices.Problem{Key: []string{"headers", name}, Text: text})
		}
	}
	return problems
}

// replyProblems checks the settings that keep a part of the reply.
func (c SendConfig) replyProblems() []devices.Problem {
	const noBody = "the reply to HEAD has no body to pass on: remove this, or use GET"
	hasBody := c.Method != http.MethodHead
	hasValue := slices.ContainsFunc(c.OnReply, func(r Rule) bool { return r.Value != nil })
	problems := slices.Concat(
		c.Into.Problems(),
		devices.Require(!strings.HasPrefix(string(c.Into), "body.") || !strings.Contains(string(c.Into), "["),
			"into takes a field's name and no index: keep the reply in a field, and move it with a transform", "into"),
		devices.Require(!c.PassReply || c.Into == "", "into and pass_reply both say where the reply goes: keep one of the two", "pass_reply"),
		devices.Require(!c.PassReply || hasBody, noBody, "pass_reply"),
		devices.Require(c.Into == "" || hasBody || hasValue, noBody, "into"),
	)
	taken := map[string]bool{"http_status": true}
	for i, name := range c.ReplyHeaders {
		index := strconv.Itoa(i)
		problems = slices.Concat(problems,
			devices.Require(httpguts.ValidHeaderFieldName(name), notHeaderName, "reply_headers", index),
			devices.Require(!taken[replyEntry(name)], "a header above already becomes "+replyEntry(name)+": keep one", "reply_headers", index),
		)
		taken[replyEntry(name)] = true
	}
	entry, isMeta := c.Into.Meta()
	return append(problems, devices.Require(!isMeta || !taken[entry], "the device sets "+entry+" itself: choose another name", "into")...)
}

func (c SendConfig) urlProblems() []devices.Problem {
	u, err := sampleURL(c.URL)
	if err != nil {
		return devices.Require(false, err.Error(), "url")
	}
	oauthUsesTLS := c.Auth != nil && c.Auth.OAuth2 != nil && strings.HasPrefix(c.Auth.OAuth2.TokenURL, "https:")
	usesTLS := u.Scheme == "https" || oauthUsesTLS
	return slices.Concat(
		devices.Require(u.User == nil || c.Auth == nil, "the URL has a user, and auth is set too: keep one of the two", "url"),
		devices.Require(usesTLS || c.TLS == httpcall.TLS{}, "an http:// URL uses no certificate: write https://, or remove tls", "tls"),
	)
}

func headerProblem(name string, value devices.Template) string {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return notHeaderName
	case slices.Contains([]string{"Connection", "Content-Length", "Trailer", "Transfer-Encoding", "Upgrade"}, name):
		return name + " belongs to the connection, and cannot be set: remove it"
	case value == nil:
		return `this header needs a value; write "" for an empty one`
	case !httpguts.ValidHeaderFieldValue(strings.Join(value.Literals(), "")):
		return "a header's value cannot contain a line break or a control character"
	case name == "Host" && (len(value.Literals()) > 1 || !httpguts.ValidHostHeader(value.String())):
		return "Host must be a host name with an optional port, and no placeholder"
	}
	return ""
}
