// Package http holds the devices that speak HTTP.
package http

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
)

// SendConfig is the settings of an http-send device.
type SendConfig struct {
	URL     devices.Template            `yaml:"url" required:"true" doc:"Where to send. Placeholders may stand after the host, and are escaped."`
	Method  string                      `yaml:"method" enum:"GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS" doc:"The request's method. GET and HEAD send no body."`
	Headers map[string]devices.Template `yaml:"headers" doc:"Headers to send. They replace the default Content-Type, Idempotency-Key and User-Agent."`
}

// SendKind returns the http-send kind.
func SendKind() devices.Kind {
	return devices.DestinationKind("http-send", "Sends each message as an HTTP request.",
		SendConfig{Method: http.MethodPost}, openSender)
}

// Describe implements [devices.Describer].
func (c SendConfig) Describe() string { return c.Method + " " + withoutUser(c.URL.String()) }

// Validate implements [devices.Validator].
func (c SendConfig) Validate() []devices.Problem {
	var problems []devices.Problem
	if c.URL != nil {
		if _, err := sampleURL(c.URL); err != nil {
			problems = append(problems, devices.Problem{Key: []string{"url"}, Text: err.Error()})
		}
	}
	seen := make(map[string]bool)
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		canonical := http.CanonicalHeaderKey(name)
		text := headerProblem(canonical, c.Headers[name])
		if seen[canonical] {
			text = "this header is set twice, since case does not count: keep one"
		}
		seen[canonical] = true
		if text != "" {
			problems = append(problems, devices.Problem{Key: []string{"headers", name}, Text: text})
		}
	}
	return problems
}

func headerProblem(name string, value devices.Template) string {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return "this is not a header's name: use letters, digits and hyphens"
	case slices.Contains([]string{"Connection", "Content-Length", "Trailer", "Transfer-Encoding", "Upgrade"}, name):
		return name + " belongs to the connection, and cannot be set: remove it"
	case value == nil:
		return `this header needs a value; write "" for an empty one`
	case !httpguts.ValidHeaderFieldValue(strings.Join(value.Literals(), "")):
		return "a header's value cannot hold a line break or a control character"
	case name == "Host" && (len(value.Literals()) > 1 || !httpguts.ValidHostHeader(value.String())):
		return "Host must be a host name with an optional port, and no placeholder"
	}
	return ""
}
