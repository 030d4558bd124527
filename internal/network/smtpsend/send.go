package smtpsend

import (
	"context"
	"errors"
	"fmt"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail/smtp"

	"github.com/sluice-engine/sluice/devices"
)

// Check connects to a server and signs in, and sends no mail. Its error is an [*Error].
func Check(ctx context.Context, server devices.SMTP) error {
	s := session{server: server}
	defer s.close()
	if err := s.open(ctx); err != nil {
		return s.failure(ctx, Connect, "", err)
	}
	return nil
}

// Send gives a mail to a server, and returns the reply that accepted it. Its error is an [*Error].
//
// The mail goes to all of its recipients or to none: if the server refuses one, the content is not sent.
func Send(ctx context.Context, server devices.SMTP, m Mail) (Reply, error) {
	s := session{server: server}
	defer s.close()
	content, err := m.encode()
	if err != nil {
		return Reply{}, s.failure(ctx, Prepare, "", err)
	}
	if err := s.open(ctx); err != nil {
		return Reply{}, s.failure(ctx, Connect, "", err)
	}
	if err := s.negotiate(m, len(content)); err != nil {
		return Reply{}, s.failure(ctx, Prepare, "", err)
	}
	if err := s.client.Mail(angleAddress(m.From.Address)); err != nil {
		return Reply{}, s.failure(ctx, Sender, m.From.Address, err)
	}
	if failures := s.sendRecipients(ctx, m.Recipients()); len(failures) > 0 {
		first := failures[0]
		first.Later = failures[1:]
		return Reply{}, first
	}
	return s.sendContent(ctx, content)
}

// sendRecipients continues after a recipient that is not accepted, because a server that
// greylists starts its wait for each recipient only when it has seen that one.
func (s *session) sendRecipients(ctx context.Context, recipients []string) (failures []*Error) {
	accepted := 0
	for _, recipient := range recipients {
		err := s.client.Rcpt(angleAddress(recipient))
		if err == nil {
			accepted++
			continue
		}
		failure := s.failure(ctx, Recipient, recipient, err)
		failure.Accepted = accepted
		failures = append(failures, failure)
		hasEnded := failure.Reply.Code == 0 || failure.Reply.Code == 421
		if hasEnded {
			break
		}
	}
	return failures
}

// negotiate checks a mail against the extensions that the server has announced.
func (s *session) negotiate(m Mail, size int) error {
	_, digits := s.client.Extension("SIZE")
	limit, _ := strconv.Atoi(digits) // 0 means that there is none
	if limit > 0 && size > limit {
		return fmt.Errorf("it has %d bytes when encoded, and the server takes at most %d", size, limit)
	}
	addresses := append(m.Recipients(), m.From.Address)
	for _, a := range m.ReplyTo {
		addresses = append(addresses, a.Address)
	}
	// A mail that asks for SMTPUTF8 without need may be refused by a later server.
	s.client.SkipSMTPUTF8(isPrintableASCII(strings.Join(addresses, "")))
	hasUTF8, _ := s.client.Extension("SMTPUTF8")
	for _, address := range addresses {
		if !hasUTF8 && !isPrintableASCII(address) {
			return fmt.Errorf("the address %s is not ASCII, and the server does not offer SMTPUTF8", address)
		}
	}
	return nil
}

func (s *session) sendContent(ctx context.Context, content []byte) (Reply, error) {
	data, err := s.client.Data()
	if err != nil {
		return Reply{}, s.failure(ctx, Data, "", err)
	}
	if _, err := data.Write(content); err != nil {
		s.client = nil // a QUIT would first write the line that ends the content
		return Reply{}, s.failure(ctx, Content, "", err)
	}
	err = data.Close()
	if err == nil {
		return Reply{250, s.redact(data.(*smtp.DataCloser).ServerResponse())}, nil
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok && reply.Code/100 == 2 {
		return Reply{reply.Code, s.redact(reply.Msg)}, nil
	}
	return Reply{}, s.failure(ctx, End, "", err)
}
