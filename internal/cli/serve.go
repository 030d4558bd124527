package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/dev/localpg"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/schedule"
)

type serveCommand struct {
	Channels       string        `required:"" placeholder:"DIR" help:"The folder of channel files, or one file."`
	Watch          bool          `help:"Reload when the channel files have changed and then stayed the same for 1s. A reload that an outage prevents is retried every 10s. SIGHUP and the API always reload."`
	Listen         string        `default:"127.0.0.1:8080" placeholder:"ADDR" help:"The address of the API and the console (${default})."`
	TLSCert        string        `name:"tls-cert" and:"tls" placeholder:"FILE" help:"A PEM certificate and its chain. With it the API and the console use HTTPS only."`
	TLSKey         string        `name:"tls-key" and:"tls" placeholder:"FILE" help:"The certificate's private key, in PEM."`
	DatabaseURL    string        `placeholder:"URL" help:"The PostgreSQL to use. Without it Sluice keeps a private one under --data."`
	Data           string        `placeholder:"DIR" help:"The folder for the private PostgreSQL."`
	Node           string        `placeholder:"NAME" help:"This server's name among those that share the database (the host's name)."`
	StopTimeout    time.Duration `default:"30s" help:"How long a stop, a reload or a queue's move to another node waits for work in flight."`
	RememberIDs    time.Duration `name:"remember-ids" default:"24h" help:"How long a source's message id is remembered, to drop redeliveries."`
	Retention      time.Duration `default:"30d" help:"How long processed, filtered and shelved messages are kept, where their queue doesn't say."`
	AuditRetention time.Duration `default:"365d" help:"How long the audit log keeps an entry."`
	EventRetention time.Duration `default:"30d" help:"How long the event log keeps an event."`
	Maintenance    string        `default:"* * * * *" placeholder:"CRON" help:"When retention is applied, 1,000 messages at a time: a cron schedule in UTC, or an interval such as '@every 10s' (every minute)."`
	QuotaMessages  uint32        `group:"Limits" placeholder:"N" help:"The most messages that may wait in all queues together (no cap)."`
	QuotaBytes     devices.Size  `group:"Limits" placeholder:"SIZE" help:"The most bytes that may wait in all queues together (no cap)."`
	MaxPage        uint16        `group:"Limits" default:"1000" help:"The most messages in one page of the API. A larger request gets 400."`
	OIDC           oidcFlags     `embed:"" prefix:"oidc-" group:"Single sign-on"`
	proxyFlags
	messageFlags
	resourceFlags
	Alerts alertFlags `embed:"" group:"Alerts and mail"`
	loadFlags
	logFlags
}

func (c *serveCommand) Run(p *process) error {
	flushLog := c.startLog(p)
	defer flushLog()
	if err := c.checkMaxBody(); err != nil {
		return err
	}
	if err := c.checkResources(); err != nil {
		return err
	}
	c.sizeProcess(c.MaxBody)
	maintenance, err := schedule.Parse(c.Maintenance, "")
	if err != nil {
		return fmt.Errorf("--maintenance: %w", err)
	}
	var certificate *tls.Config
	if c.TLSCert != "" || c.TLSKey != "" {
		certificate, err = certs.Server(p.log, c.TLSCert, c.TLSKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	basePath, proxies, err := c.parseProxyFlags()
	if err != nil {
		return err
	}
	provider, err := c.OIDC.provider(basePath)
	if err != nil {
		return err
	}
	// From here on SIGHUP no longer ends the process, and one that comes during the start is kept.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	files := channelFiles{c.loader(p), c.Channels}
	digest := files.digest()
	channels, findings := files.load()
	if err := report(p.stderr, findings); err != nil {
		return err
	}
	alerts, err := c.Alerts.options(channels)
	if err != nil {
		return err
	}
	alerts.ConsoleURL, err = consoleURLUnder(basePath, alerts.ConsoleURL)
	if err != nil {
		return err
	}
	smtp, err := c.Alerts.smtp(p.log)
	if err != nil {
		return err
	}
	if c.DatabaseURL == "" && c.Data == "" {
		if c.Data, err = localpg.DefaultDir(); err != nil {
			return err
		}
	}
	host, _ := os.Hostname() // without one the engine has a default
	s := server{
		channels: channels, listen: c.Listen, certificate: certificate, oidc: provider, databaseURL: c.DatabaseURL, data: c.Data,
		connections: c.MaxConnections, databaseConnections: c.DatabaseConnections,
		basePath: basePath, proxies: proxies,
		alerts: alerts,
		options: engine.Options{
			Node:           cmp.Or(c.Node, host),
			MaxBody:        c.MaxBody,
			MaxPage:        int(c.MaxPage),
			Remember:       c.RememberIDs,
			StopTimeout:    c.StopTimeout,
			Retention:      c.Retention,
			AuditRetention: c.AuditRetention,
			EventRetention: c.EventRetention,
			Maintenance:    &maintenance,
			MaxHops:        int(c.MaxHops),
			Quota:          record.Quota{Messages: int64(c.QuotaMessages), Bytes: int64(c.QuotaBytes)},
			MemoryBudget:   c.MemoryBudget,
			SMTP:           smtp,
			Load:           c.Alerts.loadFor(files),
		},
		started: func(ctx context.Context, r running) {
			greet(ctx, p, r)
			files.reloadOnChange(ctx, r.node.Engine, hangups, c.Watch, digest)
		},
	}
	return p.untilSignal(func(ctx, hurry context.Context) error { return s.run(ctx, hurry, p) })
}

// greet prints the console's address. It prints a set-up link only if no administrator could sign in otherwise.
func greet(ctx context.Context, p *process, r running) {
	if r.hasToken {
		fmt.Fprintf(p.stdout, "Sluice is running at %s\nSign in as a user, or with the token in %s.\n", r.url, tokenVariable)
		return
	}
	hasAdministrator, err := r.node.Accounts.HasAdministrator(ctx)
	if hasAdministrator || err != nil {
		fmt.Fprintf(p.stdout, "Sluice is running at %s\n", r.url)
		return
	}
	fmt.Fprintf(p.stdout, "Sluice is running. This link makes the first administrator, once, within an hour:\n\n    %s%s\n\n", r.url,
		r.web.SetupPath())
}
