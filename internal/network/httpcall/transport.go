// Package httpcall is the code shared by the devices that make HTTP requests.
package httpcall

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/certs"
)

// idleConnections is high enough for every lane of a queue with many lanes to keep its connection.
const idleConnections = 256

// TLS is a client's certificate settings.
type TLS struct {
	CAFile   string `yaml:"ca_file" doc:"A PEM file of the authorities to trust, in place of the system's."`
	CertFile string `yaml:"cert_file" doc:"A PEM file of the client certificate to show."`
	KeyFile  string `yaml:"key_file" doc:"A PEM file of that certificate's private key."`
}

// Validate implements [devices.Validator].
func (c TLS) Validate() []devices.Problem {
	if (c.CertFile == "") != (c.KeyFile == "") {
		return []devices.Problem{{Text: "a client certificate needs both cert_file and key_file"}}
	}
	return nil
}

// Config reads the files that c names.
func (c TLS) Config() (_ *tls.Config, err error) {
	config := new(tls.Config)
	if c.CertFile != "" {
		if config, err = certs.Pair(c.CertFile, c.KeyFile); err != nil {
			return nil, err
		}
	}
	if c.CAFile != "" {
		config.RootCAs, err = certs.Authorities(c.CAFile)
	}
	return config, err
}

// NewTransport reads the files that c names. Use the transport directly and not through an
// [http.Client], so that no redirect is followed and no error quotes the URL.
func NewTransport(c TLS) (Transport, error) {
	config, err := c.Config()
	if err != nil {
		return nil, err
	}
	return newResendOnceTransport(&http.Transport{
		// A dial outlives the request that began it, so it needs limits of its own.
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    30 * time.Second,
		ExpectContinueTimeout:  2 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:    idleConnections,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}), nil
}
