// Package smtpsend encodes an e-mail and gives it to a mail server. The alerts and mail-send both use it.
//
// Each call has its own connection, which is closed when the call returns or its context ends.
package smtpsend

import (
	"bytes"
	"mime"
	"net/mail"
	"slices"
	"strings"

	gomail "github.com/wneessen/go-mail"
)

// A Mail is one e-mail. Its texts are UTF-8. No subject, name or content can add a header or a recipient.
type Mail struct {
	// ID is the Message-ID, and InReplyTo is that of an earlier mail or empty. Both are without angle brackets.
	ID, InReplyTo        string
	From                 mail.Address
	To, Cc, Bcc, ReplyTo []mail.Address
	Subject              string
	// Text and HTML are two forms of the same content. An empty one is left out, unless both are empty.
	Text, HTML  string
	Attachments []Attachment
}

// An Attachment is a file that arrives byte for byte.
type Attachment struct {
	// Type is a valid Content-Type.
	Name, Type string
	Content    []byte
}

// Recipients returns the addresses of To, Cc and Bcc, each once. Letter case counts only before the @.
func (m Mail) Recipients() []string {
	var addresses []string
	seen := map[string]bool{}
	for _, recipient := range slices.Concat(m.To, m.Cc, m.Bcc) {
		domainAt := strings.LastIndexByte(recipient.Address, '@') + 1
		mailbox := recipient.Address[:domainAt] + strings.ToLower(recipient.Address[domainAt:])
		if !seen[mailbox] {
			seen[mailbox] = true
			addresses = append(addresses, recipient.Address)
		}
	}
	return addresses
}

// lineEnds gives every line the same end. The encoder then writes CRLF.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// encode returns the mail in MIME form, without Bcc.
func (m Mail) encode() ([]byte, error) {
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	for name, value := range m.headers() {
		if value != "" {
			message.SetGenHeaderPreformatted(name, value)
		}
	}
	message.SetMessageIDWithValue(m.ID)
	if m.InReplyTo != "" {
		message.SetGenHeader(gomail.HeaderInReplyTo, "<"+m.InReplyTo+">")
	}
	if m.Text != "" || m.HTML == "" {
		message.AddAlternativeString(gomail.TypeTextPlain, lineEnds.Replace(m.Text))
	}
	if m.HTML != "" {
		message.AddAlternativeString(gomail.TypeTextHTML, lineEnds.Replace(m.HTML))
	}
	for _, a := range m.Attachments {
		message.AttachReadSeeker(a.Name, bytes.NewReader(a.Content), func(file *gomail.File) {
			file.Header.Set("Content-Type", a.Type)
			file.Header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.Name}))
		})
	}
	var encoded bytes.Buffer
	_, err := message.WriteTo(&encoded)
	return encoded.Bytes(), err
}
