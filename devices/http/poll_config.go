package http

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/into"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

const pollType = "http-poll"

// PollConfig holds the settings of an http-poll source.
type PollConfig struct {
	URL     devices.Template            `yaml:"url" required:"true" jq:"poll" doc:"The first page; a user and password in it become basic authentication. A placeholder after the host may read $cursor, which is null at the start, and is percent-encoded."`
	Method  string                      `yaml:"method" enum:"GET,POST" doc:"The method for url. A link to a next page is always read with GET."`
	Headers map[string]devices.Template `yaml:"headers" jq:"poll" doc:"Headers to send, spelled as written. A placeholder may read $cursor."`
	Body    devices.Expression          `yaml:"body" jq:"poll,sent" doc:"What to send with POST: a string as it is, anything else as JSON. It may read $cursor."`
	Auth    *Auth                       `yaml:"auth" doc:"How to sign in: one of basic, bearer and oauth2."`
	TLS     httpcall.TLS                `yaml:"tls" doc:"A private authority, or a client certificate. The files are read again when they change."`
	Items   devices.Expression          `yaml:"items" jq:"poll" doc:"The array of items in a reply. By default it is the reply itself. A string becomes a body as it is, and any other item as JSON."`
	ID      devices.Expression          `yaml:"id" required:"true" doc:"An item's id. An item whose id is known is dropped as a repeat."`
	Version devices.Expression          `yaml:"version" doc:"An item's version or time of change. With it, each new version of an item is a message."`
	Cursor  devices.Expression          `yaml:"cursor" jq:"poll" doc:"The next $cursor, from a reply. It is stored once the reply's items are. Null or an empty string keeps the old one."`
	Start   string                      `yaml:"start" doc:"The first $cursor. A whole number is a number, and anything else a string."`
	Next    devices.Expression          `yaml:"next" jq:"poll" doc:"The link to the next page, from a reply, or null on the last page. By default it is the rel=next of the header Link. It must be on the server of url."`
	More    devices.Expression          `yaml:"more" jq:"poll" doc:"A condition on a reply, such as .has_more, that says whether the next page is read at once. By default it is, if there is a link or a new cursor."`
	poll.Schedule
	Timeout time.Duration `yaml:"timeout" doc:"How long one page may take."`
}

// PollKind returns the http-poll kind.
func PollKind() devices.Kind {
	kind := devices.SourceKind(pollType, "Makes one message of each new item of a paged HTTP API.",
		PollConfig{Method: http.MethodGet, Timeout: 30 * time.Second}, openPoller)
	kind.Decodes = true
	return kind
}

// sendConfig returns the settings of the sender that makes the requests.
func (c PollConfig) sendConfig() SendConfig {
	return SendConfig{URL: c.URL, Method: c.Method, Headers: c.Headers, Body: c.Body, Auth: c.Auth, TLS: c.TLS, Into: into.Body}
}

// Describe implements [devices.Describer].
func (c PollConfig) Describe() string { return c.sendConfig().Describe() }

// Validate implements [devices.Validator].
func (c PollConfig) Validate() []devices.Problem {
	return slices.Concat(
		c.sendConfig().Validate(),
		c.Problems(),
		devices.Require(c.Cursor == nil || c.sendsCursor(), `the request does not use the cursor: put {{ $cursor // "" }} into url`, "cursor"),
		devices.Require(c.Cursor != nil || !c.sendsCursor(), "the request reads $cursor, which nothing sets: add cursor", "url"),
		devices.Require(c.Cursor != nil || c.Start == "", "there is no cursor to start: add cursor, or remove this", "start"),
		devices.Require(c.Timeout > 0, "must be longer than 0", "timeout"),
	)
}

func (c PollConfig) sendsCursor() bool {
	programs := []any{c.URL, c.Body}
	for _, header := range c.Headers {
		programs = append(programs, header)
	}
	return slices.ContainsFunc(programs, func(program any) bool { return query.Reads(program, query.CursorVariable) })
}
