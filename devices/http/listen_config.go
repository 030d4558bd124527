package http

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/listen"
)

// ListenConfig holds the settings of an http-listen device.
type ListenConfig struct {
	Listen         string         `yaml:"listen" required:"true" doc:"The address, such as 127.0.0.1:8081, or :8081 for every interface. Every node listens, with HTTP/1.1. While another program holds the port, the device is unhealthy."`
	Path           string         `yaml:"path" doc:"The exact path of requests. Channels can share an address if they write it the same way, and have different paths and the same tls."`
	Method         string         `yaml:"method" enum:"POST,PUT,PATCH" doc:"The method of requests."`
	TLS            ListenTLS      `yaml:"tls" doc:"The certificate for HTTPS. The files are read again when they change."`
	Token          devices.Secret `yaml:"token" doc:"A token that callers must send. If signature is set too, both must be valid. A message whose metadata repeats the token is restricted."`
	TokenHeader    string         `yaml:"token_header" doc:"The header that has the bare token. Without it, callers send Authorization: Bearer TOKEN."`
	Signature      *Signature     `yaml:"signature" doc:"How callers must sign their requests."`
	AllowAnonymous bool           `yaml:"allow_anonymous" doc:"Takes requests from anyone. It must be set if there is neither a token nor a signature."`
	IDHeader       string         `yaml:"id_header" doc:"The header that has the caller's delivery id, by which redeliveries are dropped. It takes precedence over a scheme's own id."`
	Headers        []string       `yaml:"headers" doc:"Headers to keep as metadata: X-Event becomes header_x_event. Repeated values are joined with commas. Headers that carry credentials or the signature are refused at load."`
	Query          []string       `yaml:"query" doc:"Query parameters to keep as metadata: shop becomes query_shop."`
	Decompress     bool           `yaml:"decompress" doc:"Decompresses a body with Content-Encoding gzip or x-gzip, accepts a signature of either form, and answers 415 to other encodings. If false, every body is stored as sent, for a codec to decode."`
	MaxBody        devices.Size   `yaml:"max_body" positive:"true" doc:"The largest body, both as sent and decompressed. The server's --max-body applies too."`
	MaxConcurrent  int            `yaml:"max_concurrent" doc:"The most concurrent requests on each node."`
	MaxConnections int            `yaml:"max_connections" doc:"The most open connections to the address, on each node. Of channels that share it, the highest counts."`
	ReadTimeout    time.Duration  `yaml:"read_timeout" positive:"true" doc:"How long a caller may take to send its body, and again to read the reply. The TLS handshake and the headers, of at most 64KB, have 10s each."`
	MaxWait        time.Duration  `yaml:"max_wait" positive:"true" doc:"How long a request waits for the database and, in synchronous mode, for a lane and for retries."`
}

// ListenTLS is a listener's certificate.
type ListenTLS struct {
	CertFile string `yaml:"cert_file" required:"true" doc:"A PEM file of the certificate and its chain."`
	KeyFile  string `yaml:"key_file" required:"true" doc:"A PEM file of the private key."`
}

// Validate implements [devices.Validator].
func (c ListenTLS) Validate() []devices.Problem {
	return devices.Require((c.CertFile == "") == (c.KeyFile == ""), "a certificate needs both cert_file and key_file")
}

// ListenKind returns the http-listen kind. The devices that it opens can share addresses.
func ListenKind() devices.Kind {
	shared := &ports{byAddress: map[string]*port{}}
	defaults := ListenConfig{
		Path:           "/",
		Method:         http.MethodPost,
		Decompress:     true,
		MaxBody:        10 * devices.MB,
		MaxConcurrent:  100,
		MaxConnections: 1000,
		ReadTimeout:    30 * time.Second,
		MaxWait:        10 * time.Second,
	}
	return devices.SourceKind("http-listen", "Takes in webhooks and other HTTP requests.", defaults, shared.open)
}

// Describe implements [devices.Describer].
func (c ListenConfig) Describe() string {
	scheme := "http"
	if c.TLS.CertFile != "" {
		scheme = "https"
	}
	return c.Method + " " + scheme + "://" + c.Listen + c.Path
}

// Validate implements [devices.Validator].
func (c ListenConfig) Validate() []devices.Problem {
	_, err := listen.Canonical(c.Listen)
	guarded := c.Token != "" || c.Signature != nil
	problems := slices.Concat(
		devices.Require(err == nil, listen.Advice(8081), "listen"),
		devices.Require(strings.HasPrefix(c.Path, "/") && !strings.ContainsAny(c.Path, "?#%*{"),
			"write one exact path that begins with /, with no query, wildcard or percent-encoding", "path"),
		devices.Require(guarded || c.AllowAnonymous, "anyone who reaches the port could send: set token or signature, or else allow_anonymous: true"),
		devices.Require(!guarded || !c.AllowAnonymous, "callers are checked by token or signature: remove this, or remove token and signature", "allow_anonymous"),
		tokenProblems(c.Token, "token"),
		devices.Require(c.TokenHeader == "" || c.Token != "", "there is no token to look for: set token, or remove this", "token_header"),
		devices.Require(c.TokenHeader == "" || httpguts.ValidHeaderFieldName(c.TokenHeader), notHeaderName, "token_header"),
		devices.Require(c.MaxConcurrent >= 1, "must be at least 1", "max_concurrent"),
		devices.Require(c.MaxConnections >= 1, "must be at least 1", "max_connections"),
	)
	if c.IDHeader != "" {
		problems = append(problems, c.keptHeaderProblems(c.IDHeader, "id_header")...)
		problems = append(problems, devices.Require(c.Signature == nil || !strings.HasSuffix(snakeCase(c.IDHeader), "_timestamp"),
			"deliveries of the same second would be dropped as duplicates: name a header with an id, or remove this", "id_header")...)
	}
	for i, name := range c.Headers {
		problems = append(problems, c.keptHeaderProblems(name, "headers", strconv.Itoa(i))...)
	}
	for i, name := range c.Query {
		problems = append(problems, devices.Require(!namesCredential(name), neverStored, "query", strconv.Itoa(i))...)
	}
	return problems
}

// ValidatePeer implements [devices.PeerValidator].
func (c ListenConfig) ValidatePeer(channel string, peer any) []devices.Problem {
	other := peer.(*ListenConfig)
	// Both addresses have passed Validate.
	own, _ := listen.Canonical(c.Listen)
	theirs, _ := listen.Canonical(other.Listen)
	switch {
	case own != theirs:
		return devices.Require(!listen.Overlap(own, theirs),
			"the channel "+channel+" has this port too, and one of the two takes it on every interface; give both the same address, or this one another port", "listen")
	case c.Path == other.Path:
		return devices.Require(false, "the channel "+channel+" already listens on this address at the same path; give this one another path or port", "path")
	}
	return devices.Require(c.TLS == other.TLS, "the channel "+channel+" listens on this address with other tls settings; give both the same, or this one another port", "tls")
}

const neverStored = "this carries credentials, which are never stored: remove it"

func (c ListenConfig) keptHeaderProblems(name string, key ...string) []devices.Problem {
	if !httpguts.ValidHeaderFieldName(name) {
		return devices.Require(false, notHeaderName, key...)
	}
	checked := strings.EqualFold(name, c.TokenHeader) || c.Signature.usesHeader(name)
	return devices.Require(!checked && !namesCredential(name), neverStored, key...)
}
