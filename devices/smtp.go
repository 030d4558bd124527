package devices

import "crypto/x509"

// The values of [SMTP.TLS].
const (
	StartTLS    = "starttls"
	ImplicitTLS = "tls"
	NoTLS       = "none"
)

// SMTP describes a mail server. The zero value is none.
type SMTP struct {
	Host string
	Port int
	// TLS is StartTLS if empty. A server that does not offer it then gets no mail.
	TLS string
	// Authorities, unless nil, returns the certificate authorities to trust instead of the system's.
	Authorities          func() *x509.CertPool
	From, User, Password string
}
