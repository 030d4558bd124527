package alert_test

import (
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

func TestSlackGetsTextAsTextAndErrorsHideTheURL(t *testing.T) {
	bodies := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- strings.ReplaceAll(string(body), `\u0026`, "&")
		http.Error(w, r.URL.Path, http.StatusNotFound)
	}))
	defer server.Close()
	n := alert.Notice{Event: alert.Opened, Name: "n", Channel: "c", Queue: "q", Summary: "on <!channel> & *co*"}
	err := alert.Post(t.Context(), server.Client().Transport, config.Destination{Slack: devices.Secret(server.URL + "/hush")}, n)
	if got, want := <-bodies, `{"text":"Alert opened: n in c/q\non &lt;!channel&gt; &amp; *co*","mrkdwn":false}`; got != want {
		t.Errorf("Slack got %s, want %s", got, want)
	}
	if err == nil || err.Error() != "the webhook answered 404 Not Found" {
		t.Errorf("the error is %v", err)
	}
	err = alert.Post(t.Context(), server.Client().Transport,
		config.Destination{Webhook: devices.Secret("https://" + server.Listener.Addr().String() + "/hush")}, n)
	if err == nil || strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("the error is %v", err)
	}
}

func TestMail(t *testing.T) {
	cert := certtest.New(t)
	guarded := smtptest.Options{TLS: cert.Config, User: "sluice", Password: "hush-hush"}
	implicit := guarded
	implicit.Implicit = true
	trusting := devices.SMTP{Authorities: func() *x509.CertPool { return cert.Config.RootCAs }, User: "sluice", Password: "hush-hush"}
	with := func(change func(*devices.SMTP)) devices.SMTP { s := trusting; change(&s); return s }
	for name, c := range map[string]struct {
		server smtptest.Options
		client devices.SMTP
		fault  string
	}{
		"starttls":         {guarded, trusting, ""},
		"tls":              {implicit, with(func(s *devices.SMTP) { s.TLS = devices.ImplicitTLS }), ""},
		"plain":            {smtptest.Options{}, devices.SMTP{TLS: devices.NoTLS}, ""},
		"no starttls":      {smtptest.Options{}, trusting, "STARTTLS"},
		"password, no tls": {smtptest.Options{User: "sluice", Password: "hush-hush"}, with(func(s *devices.SMTP) { s.TLS = devices.NoTLS }), "without TLS"},
		"untrusted":        {guarded, with(func(s *devices.SMTP) { s.Authorities = nil }), "certificate"},
		"wrong password":   {guarded, with(func(s *devices.SMTP) { s.Password = "hush-up" }), "535"},
	} {
		server := smtptest.Start(t, c.server)
		c.client.Host = "127.0.0.1"
		c.client.Port = server.Port
		c.client.From = "Sluice <sluice@example.com>"
		err := alert.Mail(t.Context(), c.client, "ops@example.com", alert.Notice{ID: "1", Event: alert.Opened, Name: "n\r\nBcc: other@example.com"})
		mails := server.Mails()
		switch {
		case c.fault != "":
			if err == nil || !strings.Contains(err.Error(), c.fault) || strings.Contains(err.Error(), "hush") || len(mails) > 0 {
				t.Errorf("%s: %d mails, and the error %v", name, len(mails), err)
			}
		case err != nil || len(mails) != 1:
			t.Errorf("%s: %d mails, and the error %v", name, len(mails), err)
		case mails[0].Secure != (c.server.TLS != nil) || mails[0].Header.Get("Bcc") != "" ||
			!slices.Equal(mails[0].To, []string{"ops@example.com"}):
			t.Errorf("%s: got %+v with %v", name, mails[0], mails[0].Header)
		}
	}
}
