package smtpsend

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/textproto"
	"regexp"

	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A Step is a part of sending a mail.
type Step int

// The steps.
const (
	// Prepare encodes the mail, and checks it against the server's limits.
	Prepare Step = iota
	// Connect includes the greeting, TLS and the sign-in.
	Connect
	// Sender, Recipient and Data are the commands MAIL, RCPT and DATA.
	Sender
	Recipient
	Data
	// Content writes the mail, without the line that ends it.
	Content
	// End writes that line and waits for the answer. If none comes, the server may have the mail.
	End
)

// A Reply is an answer of the server. The zero value is none.
type Reply struct {
	Code int
	// Text is without the password. It may be long, and have several lines.
	Text string
}

func (r Reply) String() string {
	if r.Code == 0 {
		return ""
	}
	return fmt.Sprintf("%d %s", r.Code, r.Text)
}

var statusPattern = regexp.MustCompile(`^[245]\.\d{1,3}\.\d{1,3}\b`)

// Status returns the enhanced status code of RFC 3463, such as 5.1.1, or "".
func (r Reply) Status() string { return statusPattern.FindString(r.Text) }

// An Error says at which step a mail failed.
type Error struct {
	Step Step
	// Reply is the server's 4xx or 5xx, if that is the cause.
	Reply Reply
	// Summary names the step, with the server or the address. Cause is the reply or the network's error,
	// without the password. It may be long, and have several lines.
	Summary, Cause string
	// Accepted counts the recipients that the server had accepted, in the step Recipient.
	Accepted int
	// Later has the errors of the recipients after this one.
	Later []*Error
}

func (e *Error) Error() string { return e.Summary + ": " + httpcall.Excerpt(e.Cause) }

// failure describes the error of a step. address is that of the sender or the recipient, in those two steps.
func (s *session) failure(ctx context.Context, step Step, address string, err error) *Error {
	e := &Error{Step: step}
	reply, isReply := errors.AsType[*textproto.Error](err)
	switch {
	case isReply && reply.Code >= 400 && reply.Code < 600:
		e.Reply = Reply{reply.Code, s.redact(reply.Msg)}
		e.Cause = e.Reply.String()
	case step != Prepare && ctx.Err() != nil:
		e.Cause = httpcall.SimplifyError(ctx.Err()).Error()
	case errors.Is(err, io.EOF):
		e.Cause = "the server closed the connection"
	default:
		e.Cause = s.redact(httpcall.SimplifyError(err).Error())
	}
	switch {
	case step == Prepare:
		e.Summary = "the mail cannot be sent"
	case step == Connect:
		e.Summary = "cannot connect or sign in to the mail server " + s.address()
	case e.Reply.Code == 0 && step == End:
		e.Summary = "the mail server did not confirm the mail, and may have taken it"
	case e.Reply.Code == 0:
		e.Summary = "the exchange with the mail server " + s.address() + " failed"
	case step == Sender:
		e.Summary = "the mail server refused the sender " + address
	case step == Recipient:
		e.Summary = "the mail server refused the recipient " + address + ", so nobody got the mail"
	default:
		e.Summary = "the mail server refused the mail"
	}
	return e
}

// redact masks the password, also in the forms in which AUTH sends it.
func (s *session) redact(text string) string {
	if s.server.Password == "" {
		return text
	}
	login := base64.StdEncoding.EncodeToString([]byte(s.server.Password))
	plain := base64.StdEncoding.EncodeToString([]byte("\x00" + s.server.User + "\x00" + s.server.Password))
	return redact.New(s.server.Password, login, plain).String(text)
}
