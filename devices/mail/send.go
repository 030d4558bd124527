package mail

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/mail"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// encodingCopies is about how many times its content's size a mail takes in memory while it is encoded.
const encodingCopies = 6

// ErrNoServer means that neither a device nor the Sluice that runs it has a mail server.
var ErrNoServer = errors.New("mail-send needs a mail server: start Sluice with --smtp-server and --smtp-from, or give the device an smtp block")

// A sender is a mail-send device.
type sender struct {
	composer
	server devices.SMTP
	redact func(string) string
}

func open(c Config, env devices.Env) (devices.Processor, error) {
	s := &sender{composer: newComposer(c), server: env.SMTP, redact: env.Redact}
	if c.SMTP != nil {
		var err error
		s.server, err = c.SMTP.open(env.Log)
		return s, err
	}
	if env.SMTP.Host == "" {
		return nil, ErrNoServer
	}
	from, err := mail.ParseAddress(env.SMTP.From)
	if err != nil {
		return nil, fmt.Errorf("--smtp-from: %w", err)
	}
	s.defaultFrom = *from
	return s, nil
}

func (s Server) open(log *slog.Logger) (devices.SMTP, error) {
	host, port, _ := smtpsend.SplitServer(s.Address) // Validate has checked it
	server := devices.SMTP{Host: host, Port: port, TLS: s.TLS, User: s.User, Password: string(s.Password)}
	if s.CAFile == "" {
		return server, nil
	}
	authorities, err := certs.WatchAuthorities(log, s.CAFile)
	if err != nil {
		return server, fmt.Errorf("ca_file: %w", err)
	}
	server.Authorities = authorities.Get
	return server, nil
}

// Probe implements [devices.Prober].
func (s *sender) Probe(ctx context.Context) error { return smtpsend.Check(ctx, s.server) }

// Process implements [devices.Processor].
func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	out, err := s.compose(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	if err := budget.Reserve(ctx, encodingCopies*contentSize(out)); err != nil {
		return devices.Cancel(err)
	}
	reply, err := smtpsend.Send(ctx, s.server, out)

	result := devices.Pass()
	if failure, ok := errors.AsType[*smtpsend.Error](err); ok {
		failure = decisive(failure, isConstant(s.From))
		reply = failure.Reply
		failure.Cause = s.redact(failure.Cause)
		result = resultOf(failure, isConstant(s.From))
	}
	if result.Outcome == devices.Passed || result.Unanswered {
		m.Log(slog.LevelInfo, "Message-ID: <"+out.ID+">")
	}
	exchange := s.exchangeOf(out)
	exchange.Status = httpcall.Excerpt(s.redact(reply.String()))
	m.Record(exchange)
	return result
}
