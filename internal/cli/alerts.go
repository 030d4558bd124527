package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	netmail "net/mail"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/mail"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// These secrets have no flags, because other users can read a command line.
const (
	webhookVariable      = "SLUICE_NOTIFY_WEBHOOK"
	slackVariable        = "SLUICE_NOTIFY_SLACK"
	smtpPasswordVariable = "SLUICE_SMTP_PASSWORD"
)

type alertFlags struct {
	NotifyEmail []string `placeholder:"ADDRESS" help:"Where notices go for a queue without notify. They also go to SLUICE_NOTIFY_WEBHOOK and SLUICE_NOTIFY_SLACK."`
	NotifyQueue string   `placeholder:"CHANNEL/QUEUE" help:"A queue that also receives those notices."`
	ConsoleURL  string   `placeholder:"URL" help:"The console's address as browsers see it, for a link in each notice."`
	SMTPServer  string   `name:"smtp-server" placeholder:"HOST:PORT" help:"The mail server for notices, and for each mail-send without its own. It needs --smtp-from."`
	SMTPFrom    string   `name:"smtp-from" placeholder:"ADDRESS" help:"The sender of notices, and of each mail-send without its own."`
	SMTPTLS     string   `name:"smtp-tls" enum:"starttls,tls,none" default:"starttls" help:"How the connection is secured: starttls, tls or none. With starttls the server must offer it."`
	SMTPUser    string   `name:"smtp-user" placeholder:"NAME" help:"The user to sign in as, which needs TLS. The password is read from SLUICE_SMTP_PASSWORD."`
	SMTPCAFile  string   `name:"smtp-ca-file" placeholder:"FILE" help:"A PEM file of the authorities to trust, in place of the system's."`
}

// options checks the flags against each other and against the channels.
func (f alertFlags) options(channels []*config.Channel) (o alert.Options, err error) {
	console, parseErr := url.Parse(f.ConsoleURL)
	if f.ConsoleURL != "" && (parseErr != nil || console.Host == "" || console.User != nil) {
		return o, errors.New("give --console-url as a whole URL without a user, such as https://sluice.example.com")
	}
	o.ConsoleURL = f.ConsoleURL
	add := func(from string, d config.Destination) {
		if d == (config.Destination{}) {
			return
		}
		for _, problem := range d.Validate() {
			err = errors.Join(err, fmt.Errorf("%s: %s", from, problem.Text))
		}
		o.Notify = append(o.Notify, d)
	}
	add(webhookVariable, config.Destination{Webhook: devices.Secret(os.Getenv(webhookVariable))})
	add(slackVariable, config.Destination{Slack: devices.Secret(os.Getenv(slackVariable))})
	add("--notify-queue", config.Destination{Queue: f.NotifyQueue})
	for _, address := range f.NotifyEmail {
		add("--notify-email", config.Destination{Email: address})
	}
	if err != nil {
		return o, err
	}
	_, err = f.checkDestinations(channels)
	return o, err
}

// checkDestinations returns an error if some notices or mails could not be delivered with these channels. file is
// the channel file that asks for them, if any.
func (f alertFlags) checkDestinations(channels []*config.Channel) (file string, err error) {
	const needsSMTP = "notices go to %s by e-mail, which needs --smtp-server and --smtp-from"
	if f.SMTPServer == "" && len(f.NotifyEmail) > 0 {
		return "", fmt.Errorf(needsSMTP, f.NotifyEmail[0])
	}
	found := f.NotifyQueue == ""
	for _, c := range channels {
		for _, d := range c.Devices {
			settings, sendsMail := d.Config.(*mail.Config)
			if sendsMail && settings.SMTP == nil && f.SMTPServer == "" {
				return c.File, fmt.Errorf("%s/%s: %w", c.Name, d.Name, mail.ErrNoServer)
			}
			if d.Queue == nil {
				continue
			}
			if c.Name+"/"+d.Name == f.NotifyQueue && d.Queue.Mode != config.Synchronous {
				found = true
			}
			i := slices.IndexFunc(d.Queue.Notify, func(to config.Destination) bool { return to.Email != "" })
			if i >= 0 && err == nil && f.SMTPServer == "" {
				file = c.File
				err = fmt.Errorf(needsSMTP, d.Queue.Notify[i].Email)
			}
		}
	}
	if !found {
		return "", fmt.Errorf("--notify-queue: no channel has the queue %s, or it is synchronous", f.NotifyQueue)
	}
	return file, err
}

// loadFor returns the function with which a reload reads the files. It makes the same checks as
// [alertFlags.options] does at the start.
func (f alertFlags) loadFor(files channelFiles) func() ([]*config.Channel, config.Findings) {
	return func() ([]*config.Channel, config.Findings) {
		channels, findings := files.load()
		if findings != nil {
			return nil, findings
		}
		if file, err := f.checkDestinations(channels); err != nil {
			return nil, config.Findings{{File: cmp.Or(file, files.path), Line: 1, Column: 1, Message: err.Error()}}
		}
		return channels, nil
	}
}

// smtp returns the mail server of the alerts and of mail-send, which may be none.
func (f alertFlags) smtp(log *slog.Logger) (s devices.SMTP, err error) {
	if f.SMTPServer == "" {
		return s, nil
	}
	host, port, ok := smtpsend.SplitServer(f.SMTPServer)
	if !ok {
		return s, errors.New("give --smtp-server as a host and a port, such as smtp.example.com:587")
	}
	if _, err := netmail.ParseAddress(f.SMTPFrom); err != nil {
		return s, errors.New("give --smtp-from as one address, such as sluice@example.com")
	}
	s = devices.SMTP{
		Host:     host,
		Port:     port,
		TLS:      f.SMTPTLS,
		From:     f.SMTPFrom,
		User:     f.SMTPUser,
		Password: strings.TrimSpace(os.Getenv(smtpPasswordVariable)),
	}
	switch {
	case (s.User == "") != (s.Password == ""):
		return s, fmt.Errorf("give both --smtp-user and %s, or neither", smtpPasswordVariable)
	case s.User != "" && s.TLS == devices.NoTLS:
		return s, errors.New("--smtp-tls none would send the password unencrypted; use starttls or tls")
	case f.SMTPCAFile != "":
		authorities, err := certs.WatchAuthorities(log, f.SMTPCAFile)
		if err != nil {
			return s, fmt.Errorf("--smtp-ca-file: %w", err)
		}
		s.Authorities = authorities.Get
	}
	return s, nil
}
