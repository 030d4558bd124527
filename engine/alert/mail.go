package alert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"github.com/wneessen/go-mail"

	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// The values of [SMTP.TLS].
const (
	StartTLS    = "starttls"
	ImplicitTLS = "tls"
	NoTLS       = "none"
)

// SMTP is the server through which e-mail goes. The zero value is none.
type SMTP struct {
	Host string
	Port int
	// TLS is StartTLS if empty. A server that does not offer it then gets no mail.
	TLS string
	// Authorities, unless nil, returns the certificate authorities to trust instead of the system's.
	Authorities          func() *x509.CertPool
	From, User, Password string
}

// Send writes a notice to one address. The clearing notice is a reply to the opening one.
func (s SMTP) Send(ctx context.Context, to string, n Notice) error {
	if s.Host == "" {
		return errors.New("the server cannot send e-mail; start it with --smtp-server and --smtp-from")
	}
	m := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(m.From(s.From), m.To(to)); err != nil {
		return err
	}
	m.Subject("[Sluice] " + n.headline())
	m.SetMessageIDWithValue(n.ID + "@sluice.invalid")
	m.SetGenHeader("Auto-Submitted", "auto-generated")
	if n.Event == Cleared {
		m.SetGenHeader(mail.HeaderInReplyTo, "<"+n.AlertID+"."+Opened+"@sluice.invalid>")
	}
	m.SetBodyString(mail.TypeTextPlain, n.text()+"\n\nOpened at "+n.OpenedAt.Format("2006-01-02 15:04:05 MST")+".\n")

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := mail.NewClient(s.Host, s.options(ctx)...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, m)
	}
	if err != nil && !m.IsDelivered() {
		cause := redact.New(s.Password).String(httpcall.SimplifyError(err).Error())
		return fmt.Errorf("cannot send the e-mail: %s", httpcall.Excerpt(cause))
	}
	return nil
}

// options sets up a client whose connection is closed when sending ends. The library itself obeys a context only
// while it dials.
func (s SMTP) options(sending context.Context) []mail.Option {
	secure := &tls.Config{ServerName: s.Host}
	if s.Authorities != nil {
		secure.RootCAs = s.Authorities()
	}
	options := []mail.Option{mail.WithPort(s.Port), mail.WithTLSConfig(secure),
		mail.WithDialContextFunc(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(sending, func() { _ = conn.Close() }) // the client may have closed it
			if s.TLS == ImplicitTLS {
				return tls.Client(conn, secure), nil
			}
			return conn, nil
		})}
	if s.TLS == ImplicitTLS || s.TLS == NoTLS {
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if s.User != "" {
		options = append(options, mail.WithUsername(s.User), mail.WithPassword(s.Password),
			mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin, mail.SMTPAuthSCRAMSHA256, mail.SMTPAuthCramMD5))
	}
	return options
}
