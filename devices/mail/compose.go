package mail

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// maxSubject is in bytes.
	maxSubject = 4000
	// maxContent limits the text, the HTML and the attachments together, before they are encoded.
	maxContent = 32 * devices.MB
)

// A composer makes the mail for a message. Its errors are [devices.Permanent] if the message is at fault.
type composer struct {
	Config
	// defaultFrom is the sender without the setting from.
	defaultFrom mail.Address
	// renderHTML is nil without the setting html.
	renderHTML query.Renderer
	// address is [renderAddress], except in a rehearsal.
	address func(context.Context, devices.Template, *devices.Message) (mail.Address, error)
}

func newComposer(c Config) composer {
	composer := composer{Config: c, address: renderAddress}
	if c.HTML != nil {
		composer.renderHTML = query.RenderAs(c.HTML, &format.Format{Escapes: htmlEscapes}, true)
	}
	return composer
}

func (c composer) compose(ctx context.Context, m *devices.Message) (smtpsend.Mail, error) {
	var out smtpsend.Mail
	if err := c.addAddresses(ctx, m, &out); err != nil {
		return out, err
	}
	subject, err := renderLine(ctx, c.Subject, m, maxSubject)
	if err != nil {
		return out, fmt.Errorf("subject: %w", err)
	}
	out.Subject = subject
	_, domain, _ := strings.Cut(out.From.Address, "@")
	out.ID = m.IdempotencyKey + "@" + domain
	err = c.addContent(ctx, m, &out)
	return out, err
}

func (c composer) addAddresses(ctx context.Context, m *devices.Message, out *smtpsend.Mail) (err error) {
	out.From = c.defaultFrom
	if c.From != nil {
		out.From, err = c.address(ctx, c.From, m)
		if err != nil {
			return fmt.Errorf("from: %w", err)
		}
	}
	for _, header := range []struct {
		key     string
		setting []Recipient
		target  *[]mail.Address
	}{{"to", c.To, &out.To}, {"cc", c.Cc, &out.Cc}, {"bcc", c.Bcc, &out.Bcc}, {"reply_to", c.ReplyTo, &out.ReplyTo}} {
		*header.target, err = c.addresses(ctx, header.setting, m)
		if err != nil {
			return fmt.Errorf("%s: %w", header.key, err)
		}
	}
	count := len(out.To) + len(out.Cc) + len(out.Bcc)
	if count == 0 {
		return devices.Permanent(errors.New("the mail has no recipient, because each list is empty; to drop such a message, use a filter"))
	}
	if count > maxRecipients {
		return tooManyAddresses(count)
	}
	return nil
}

func (c composer) addresses(ctx context.Context, recipients []Recipient, m *devices.Message) ([]mail.Address, error) {
	var all []mail.Address
	for _, r := range recipients {
		if r.List != nil {
			listed, err := listAddresses(ctx, r.List, m)
			if err != nil {
				return nil, fmt.Errorf("list: %w", err)
			}
			all = append(all, listed...)
			continue
		}
		address, err := c.address(ctx, r.Address, m)
		if err != nil {
			return nil, err
		}
		all = append(all, address)
	}
	return all, nil
}

func (c composer) addContent(ctx context.Context, m *devices.Message, out *smtpsend.Mail) (err error) {
	out.Text, err = c.text(ctx, m)
	if err != nil {
		return fmt.Errorf("body: %w", err)
	}
	if c.renderHTML != nil {
		out.HTML, err = c.renderHTML(ctx, m)
		if err != nil {
			return fmt.Errorf("html: %w", err)
		}
	}
	for i, setting := range c.Attach {
		attachment, err := setting.render(ctx, m)
		if err != nil {
			return fmt.Errorf("attachment %d: %w", i+1, err)
		}
		out.Attachments = append(out.Attachments, attachment)
	}
	if size := contentSize(*out); size > maxContent {
		return devices.Permanent(fmt.Errorf("the mail has %d bytes of content, and the limit is %s", size, units.FormatSize(maxContent)))
	}
	if !utf8.ValidString(out.HTML) {
		return devices.Permanent(fmt.Errorf("html: %w", errNotText))
	}
	return nil
}

// text returns the mail's plain text, which may be empty.
func (c composer) text(ctx context.Context, m *devices.Message) (string, error) {
	if c.Body != nil {
		text, err := c.Body.Render(ctx, m, nil)
		if err == nil && !utf8.ValidString(text) {
			err = devices.Permanent(errNotText)
		}
		return text, err
	}
	if c.HTML != nil || len(c.Attach) > 0 {
		return "", nil
	}
	text, err := formats.Text(m)
	if err != nil {
		return "", devices.Permanent(fmt.Errorf("the message is not text, so send it with attach: %w", err))
	}
	return string(text), nil
}

// renderLine returns a template's text as a [headerText].
func renderLine(ctx context.Context, t devices.Template, m *devices.Message, limit int) (string, error) {
	text, err := t.Render(ctx, m, nil)
	if err != nil {
		return "", err
	}
	text, err = headerText(text, limit)
	return text, devices.Permanent(err)
}

func contentSize(m smtpsend.Mail) devices.Size {
	size := len(m.Text) + len(m.HTML)
	for _, a := range m.Attachments {
		size += len(a.Content)
	}
	return devices.Size(size)
}
