package smtptest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"strings"
)

// A Mail is one message that was accepted.
type Mail struct {
	// From and To are the envelope, so To has the Cc and Bcc too.
	From   string
	To     []string
	Secure bool
	// Raw is the content as it was sent.
	Raw    []byte
	Header mail.Header
	// Subject, Text and HTML are decoded. Their lines end in LF.
	Subject, Text, HTML string
	Attachments         []Attachment
}

// An Attachment is a decoded file.
type Attachment struct{ Name, Type, Content string }

func (m *Mail) parse(content []byte) error {
	message, err := mail.ReadMessage(bytes.NewReader(content))
	if err != nil {
		return err
	}
	m.Raw = content
	m.Header = message.Header
	m.Subject, err = new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))
	if err != nil {
		return err
	}
	return m.addPart(textproto.MIMEHeader(m.Header), message.Body)
}

func (m *Mail) addPart(header textproto.MIMEHeader, body io.Reader) error {
	mediaType, parameters, err := mime.ParseMediaType(header.Get("Content-Type"))
	if err != nil {
		return err
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		return m.addParts(multipart.NewReader(body, parameters["boundary"]))
	}
	switch header.Get("Content-Transfer-Encoding") {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	content, err := io.ReadAll(body)
	disposition, file, _ := mime.ParseMediaType(header.Get("Content-Disposition")) // a text has none
	switch {
	case disposition == "attachment":
		m.Attachments = append(m.Attachments, Attachment{file["filename"], header.Get("Content-Type"), string(content)})
	case mediaType == "text/html":
		m.HTML = strings.ReplaceAll(string(content), "\r\n", "\n")
	default:
		m.Text = strings.ReplaceAll(string(content), "\r\n", "\n")
	}
	return err
}

func (m *Mail) addParts(parts *multipart.Reader) error {
	for {
		part, err := parts.NextRawPart()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := m.addPart(part.Header, part); err != nil {
			return err
		}
	}
}
