package mllp

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/network/certs"
)

// maxRecorded is how much of a reply is given to the history.
const maxRecorded = 64 << 10

// A request is one message to send.
type request struct {
	message []byte
	parsed  *hl7.Message
	// isOneWay says that no acknowledgement is awaited.
	isOneWay bool
}

// A transport carries requests: a [pool], or a [standIn].
type transport interface {
	// exchange returns the reply that answers the request. It is nil for a one-way request that was not refused.
	// An error is marked as in [devices.Fail], or is an [outage].
	exchange(context.Context, request) (*reply, error)
	Close() error
}

// An outage is an error before any of a message has reached the partner.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// A sender is an mllp-send device.
type sender struct {
	SendConfig
	transport
	redact func(string) string
}

func openSender(c SendConfig, env devices.Env) (_ devices.Processor, err error) {
	p := &pool{address: c.Address, log: env.Log, maxReply: env.MaxBody}
	if c.TLS != nil {
		p.certificates, err = certs.Watch(env.Log, c.TLS.Config, c.TLS.CAFile, c.TLS.CertFile, c.TLS.KeyFile)
	}
	return &sender{c, p, env.Redact}, err
}

// Process implements [devices.Processor].
func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	if err := budget.Reserve(ctx, 2*formats.Named("hl7").ParsedSize(m.Body())); err != nil {
		return devices.Cancel(err)
	}
	message, parsed, err := prepare(m.Body(), m.Charset(), s.Charset)
	if err != nil {
		return devices.Fail(devices.Permanent(err))
	}
	isOneWay := s.Ack == ackRequested && !parsed.AsksForAck()
	r, err := s.exchange(ctx, request{message, parsed, isOneWay})

	exchange := devices.Exchange{Protocol: devices.MLLP, Request: s.Describe()}
	switch {
	case bytes.Equal(message, m.Body()):
	case s.Charset != "":
		exchange.Body = message
	default:
		exchange.Shown = message
	}
	if r != nil {
		exchange.Code = r.class()
		exchange.Status = r.status()
		exchange.Reply = bytes.Clone(r.body[:min(len(r.body), maxRecorded)])
		exchange.Cut = len(r.body) > maxRecorded
	}
	m.Record(exchange)

	_, isOutage := errors.AsType[outage](err)
	switch {
	case isOutage:
		return devices.Cancel(fmt.Errorf("no connection to %s: %w", s.Address, err))
	case err != nil && !isOneWay && !parsed.AsksForAck():
		const advice = "the message asks for none, so set MSH-15 to AL with a transform, or set ack: requested"
		return devices.Fail(fmt.Errorf("no acknowledgement from %s: %w; %s", s.Address, err, advice))
	case err != nil:
		return devices.Fail(fmt.Errorf("no acknowledgement from %s: %w", s.Address, err))
	case r == nil:
		return devices.Pass()
	}
	return s.resultOf(ctx, r, m)
}
