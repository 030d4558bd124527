// Package remote has remote-send, the device that sends messages to a queue of
// another Sluice.
package remote

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
)

// Config holds the settings of a remote-send device.
type Config struct {
	URL            string         `yaml:"url" required:"true" doc:"The address of the other Sluice's console, such as https://hub.example.com:8080."`
	To             string         `yaml:"to" required:"true" doc:"The queue there, as channel/queue. Messages skip the devices before that queue."`
	Token          devices.Secret `yaml:"token" required:"true" doc:"The token in that queue's external_access."`
	TLS            httpcall.TLS   `yaml:"tls" doc:"A private authority, or a client certificate for a proxy. The files are read again when they change."`
	AllowPlainHTTP bool           `yaml:"allow_plain_http" doc:"Allows http:// beyond loopback, where the network can read the token and the messages."`
}

// Kind returns the remote-send kind.
func Kind() devices.Kind {
	return devices.DestinationKind("remote-send", "Stores each message in a queue of another Sluice.", Config{}, open)
}

// Describe implements [devices.Describer].
func (c Config) Describe() string { return c.To + " at " + c.URL }

var targetPattern = regexp.MustCompile(`^[\w-]+/[\w-]+$`)

// Validate implements [devices.Validator].
func (c Config) Validate() (problems []devices.Problem) {
	report := func(key, text string) { problems = append(problems, devices.Problem{Key: []string{key}, Text: text}) }
	u, err := url.Parse(c.URL)
	switch {
	case err != nil, u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "":
		report("url", "write the other Sluice's address, such as https://hub.example.com:8080")
	case u.User != nil || strings.ContainsAny(c.URL, "?#") || strings.Contains(u.Path, "/api/v1"):
		report("url", "write only the console's address, with no user, query or API route; name the queue in the setting to")
	case u.Scheme == "https":
	case !isLoopback(u.Hostname()) && !c.AllowPlainHTTP:
		report("url", "http:// would show the token and the messages to the network: write https://, or set allow_plain_http: true")
	case c.TLS != httpcall.TLS{}:
		report("tls", "an http:// URL uses no certificate: write https://, or remove tls")
	}
	if !targetPattern.MatchString(c.To) {
		report("to", "write the queue as channel/queue, such as orders/store")
	}
	if c.token() == "" || !httpguts.ValidHeaderFieldValue(c.token()) {
		report("token", "a token cannot be blank, or contain a line break or a control character")
	}
	return problems
}

func (c Config) token() string { return strings.TrimSpace(string(c.Token)) }

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host) // a name gives the zero address
	return ip.IsLoopback() || host == "localhost"
}
