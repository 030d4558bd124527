// Package certs reads certificates and private keys from PEM files, and reloads them when the files change.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Pair returns a TLS configuration that presents a certificate, as a server or as a client.
func Pair(certFile, keyFile string) (*tls.Config, error) {
	cert, err := read("certificate", certFile)
	if err != nil {
		return nil, err
	}
	key, err := read("private key", keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its unencrypted key in PEM form: %w", certFile, keyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// Authorities returns the certificates in a file.
func Authorities(file string) (*x509.CertPool, error) {
	text, err := read("CA's certificate", file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", file)
	}
	return pool, nil
}

func read(what, file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", what, err)
	}
	if bytes.Count(text, []byte("-----BEGIN ")) > bytes.Count(text, []byte("-----END ")) {
		// A chain that is still being written would otherwise load without its last certificate.
		return nil, fmt.Errorf("%s is incomplete: its last PEM block has no END line", file)
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}
