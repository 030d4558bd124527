// Package mllp has the devices that receive and send HL7 v2 over MLLP.
package mllp

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/network/listen"
)

// usualPort is the one that IANA lists for HL7.
const usualPort = 2575

// The choices of the settings ack and reply.
const (
	ackAlways    = "always"
	ackRequested = "requested"
	replyAck     = "ack"
	replyBody    = "body"
)

// ListenConfig holds the settings of an mllp-listen device.
type ListenConfig struct {
	Listen         string        `yaml:"listen" required:"true" doc:"The address, such as 127.0.0.1:2575, or :2575 for every interface. Every node listens. While another program holds the port, the device is unhealthy."`
	AllowFrom      []string      `yaml:"allow_from" single:"true" doc:"The addresses or networks that may connect, such as 10.1.2.3 or 10.1.0.0/16."`
	AllowAnonymous bool          `yaml:"allow_anonymous" doc:"Takes messages from anyone. Beyond loopback it must be set if there is neither allow_from nor a client_ca_file."`
	TLS            ListenTLS     `yaml:"tls" doc:"The certificates for TLS. The files are read again when they change."`
	Ack            string        `yaml:"ack" enum:"requested,always" doc:"With requested, MSH-15 and MSH-16 decide whether a message is acknowledged. With always, they are treated as blank."`
	Reply          string        `yaml:"reply" enum:"ack,body" doc:"With body, the answer is the body at the end of the synchronous stage, if a device has changed it. Resends are then processed again."`
	MaxBody        devices.Size  `yaml:"max_body" positive:"true" doc:"The largest message. By default it is the server's --max-body, which also applies."`
	MaxConnections int           `yaml:"max_connections" doc:"The most open connections on each node. Further ones are closed."`
	ReadTimeout    time.Duration `yaml:"read_timeout" positive:"true" doc:"How long a sender may take for each 16KB of a frame, and to read its answer. An idle connection has no limit."`
	MaxWait        time.Duration `yaml:"max_wait" positive:"true" doc:"How long a message waits to be stored before it is rejected. If its sender takes no rejection, it waits without limit."`
}

// ListenTLS is a listener's certificates.
type ListenTLS struct {
	CertFile     string `yaml:"cert_file" required:"true" doc:"A PEM file of the certificate and its chain."`
	KeyFile      string `yaml:"key_file" required:"true" doc:"A PEM file of the private key."`
	ClientCAFile string `yaml:"client_ca_file" doc:"A PEM file of authorities. Every sender must then show a certificate from one of them."`
}

func (c ListenTLS) load() (*tls.Config, error) {
	config, err := certs.Pair(c.CertFile, c.KeyFile)
	if err != nil || c.ClientCAFile == "" {
		return config, err
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs, err = certs.Authorities(c.ClientCAFile)
	return config, err
}

// ListenKind returns the mllp-listen kind. A device that it opens takes over the connections of the one that it replaces.
func ListenKind() devices.Kind {
	shared := &ports{byAddress: map[string]*port{}}
	defaults := ListenConfig{Ack: ackRequested, Reply: replyAck, MaxConnections: 500, ReadTimeout: 30 * time.Second, MaxWait: 10 * time.Second}
	return devices.SourceKind("mllp-listen", "Takes in HL7 v2 messages over MLLP, and acknowledges each once it is stored.", defaults, shared.open)
}

// Describe implements [devices.Describer].
func (c ListenConfig) Describe() string { return describeAddress(c.Listen, c.TLS.CertFile != "") }

func describeAddress(address string, hasTLS bool) string {
	if hasTLS {
		return "MLLP with TLS " + address
	}
	return "MLLP " + address
}

// Validate implements [devices.Validator].
func (c ListenConfig) Validate() []devices.Problem {
	address, err := listen.Canonical(c.Listen)
	parsed, _ := netip.ParseAddrPort(address) // zero for a host name, and for every interface
	isGuarded := len(c.AllowFrom) > 0 || c.TLS.ClientCAFile != ""
	problems := slices.Concat(
		devices.Require(err == nil, listen.Advice(usualPort), "listen"),
		devices.Require(err != nil || parsed.Addr().IsLoopback() || isGuarded || c.AllowAnonymous,
			"MLLP has no sign-in, so anyone who reaches the port could send: set allow_from or tls.client_ca_file, or else allow_anonymous: true"),
		devices.Require(!isGuarded || !c.AllowAnonymous, "senders are checked by allow_from or by certificate: remove this, or remove those", "allow_anonymous"),
		devices.Require(c.AllowFrom == nil || len(c.AllowFrom) > 0, "an empty list allows nobody: give an address, or remove allow_from", "allow_from"),
		devices.Require(c.TLS == ListenTLS{} || (c.TLS.CertFile != "" && c.TLS.KeyFile != ""), "TLS needs both cert_file and key_file", "tls"),
		devices.Require(c.MaxConnections >= 1, "must be at least 1", "max_connections"),
	)
	for i, text := range c.AllowFrom {
		_, ok := parseNetwork(text)
		problems = append(problems, devices.Require(ok, "write an IP address or a network, such as 10.1.2.3 or 10.1.0.0/16", "allow_from", strconv.Itoa(i))...)
	}
	return problems
}

func parseNetwork(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), true
	}
	network, err := netip.ParsePrefix(text)
	return network, err == nil
}

func (c ListenConfig) allows(peer netip.Addr) bool {
	return c.AllowFrom == nil || slices.ContainsFunc(c.AllowFrom, func(text string) bool {
		network, _ := parseNetwork(text)
		return network.Contains(peer)
	})
}

// ValidatePlace implements [devices.PlaceValidator].
func (c ListenConfig) ValidatePlace(place devices.Place) []devices.Problem {
	return devices.Require(c.Reply != replyBody || place.Synchronous, "only a queue with mode: synchronous has a reply: set that, or remove this", "reply")
}

// ValidatePeer implements [devices.PeerValidator].
func (c ListenConfig) ValidatePeer(channel string, peer any) []devices.Problem {
	// Both addresses have passed Validate.
	own, _ := listen.Canonical(c.Listen)
	theirs, _ := listen.Canonical(peer.(*ListenConfig).Listen)
	return devices.Require(!listen.Overlap(own, theirs), "the channel "+channel+" already listens on this port; give this one another, or route with a branch", "listen")
}
