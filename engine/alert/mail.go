package alert

import (
	"context"
	"errors"
	"fmt"
	"net/mail"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// Mail writes a notice to one address. The clearing notice is a reply to the opening one.
func Mail(ctx context.Context, server devices.SMTP, to string, n Notice) error {
	if server.Host == "" {
		return errors.New("the server cannot send e-mail; start it with --smtp-server and --smtp-from")
	}
	sender, err := mail.ParseAddress(server.From)
	if err != nil {
		return fmt.Errorf("the sender is not an address: %w", err)
	}
	recipient, err := mail.ParseAddress(to)
	if err != nil {
		return fmt.Errorf("the recipient is not an address: %w", err)
	}
	m := smtpsend.Mail{
		ID:      n.ID + "@sluice.invalid",
		From:    *sender,
		To:      []mail.Address{*recipient},
		Subject: "[Sluice] " + n.headline(),
		Text:    n.text() + "\n\nOpened at " + n.OpenedAt.Format("2006-01-02 15:04:05 MST") + ".\n",
	}
	if n.Event == Cleared {
		m.InReplyTo = n.AlertID + "." + Opened + "@sluice.invalid"
	}
	_, err = smtpsend.Send(ctx, server, m)
	return err
}
