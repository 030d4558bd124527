package mail

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/mail"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// exchangeOf returns a mail as the history records it. Its body has all that a replay must compare.
func (c Config) exchangeOf(m smtpsend.Mail) devices.Exchange {
	body := fmt.Appendf(nil, "%s\n", m.Subject)
	if c.From != nil { // a replay does not know --smtp-from
		body = fmt.Appendf(body, "%s\n", readable(m.From))
	}
	for _, addresses := range [][]mail.Address{m.To, m.Cc, m.Bcc, m.ReplyTo} {
		body = fmt.Appendf(body, "%s\n", readable(addresses...))
	}
	body = fmt.Appendf(body, "%s\x00%s\x00", m.Text, m.HTML)
	for _, a := range m.Attachments {
		body = fmt.Appendf(body, "%s\n%x\n", a.Name, sha256.Sum256(a.Content))
	}
	shown := sendingOf(m)
	delete(shown.Headers, "HTML") // it is the body of a mail without text, and otherwise repeats the text
	if c.From == nil {
		delete(shown.Headers, "From")
	}
	return devices.Exchange{Request: "mail to " + shown.Target + ": " + m.Subject, Body: body, Shown: shown.Body, Fields: shown.Headers}
}

// sendingOf returns a mail as a test sees it, with nothing encoded.
func sendingOf(m smtpsend.Mail) devices.Sending {
	var names []string
	for _, a := range m.Attachments {
		names = append(names, a.Name)
	}
	headers := map[string]string{
		"From":        readable(m.From),
		"To":          readable(m.To...),
		"Cc":          readable(m.Cc...),
		"Bcc":         readable(m.Bcc...),
		"Reply-To":    readable(m.ReplyTo...),
		"Subject":     m.Subject,
		"HTML":        m.HTML,
		"Attachments": strings.Join(names, ", "),
	}
	maps.DeleteFunc(headers, func(_, value string) bool { return value == "" })
	s := devices.Sending{Target: strings.Join(m.Recipients(), ", "), Headers: headers, Body: []byte(cmp.Or(m.Text, m.HTML)), Charset: "UTF-8"}
	if len(s.Body) == 0 && len(m.Attachments) > 0 {
		s.Body = m.Attachments[0].Content
		s.Charset = formats.CharsetOfContentType(m.Attachments[0].Type)
	}
	return s
}

func readable(addresses ...mail.Address) string {
	entries := make([]string, len(addresses))
	for i, a := range addresses {
		entries[i] = a.Address
		if a.Name != "" {
			entries[i] = a.Name + " <" + a.Address + ">"
		}
	}
	return strings.Join(entries, ", ")
}
