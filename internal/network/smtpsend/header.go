package smtpsend

import (
	"encoding/base64"
	"net/mail"
	"strings"
	"unicode/utf8"

	gomail "github.com/wneessen/go-mail"
)

const (
	// maxPlain is the longest text that is written as it is. SMTP allows 998 bytes in a line.
	maxPlain = 300
	// wordSize is how many bytes go into one encoded word, so that its line has at most 76 characters.
	wordSize = 39
	// fold continues a header on the next line.
	fold = "\r\n "
)

// headers returns the headers that hold a user's text, ready to be written. The library's own encoding would
// not divide a long word, and would let the receiver decode text that only looks like an encoded word.
func (m Mail) headers() map[gomail.Header]string {
	subject := m.Subject
	if !isPlain(subject) {
		subject = encodeWords(subject)
	}
	return map[gomail.Header]string{
		"From":           addressList(m.From),
		"To":             addressList(m.To...),
		"Cc":             addressList(m.Cc...),
		"Reply-To":       addressList(m.ReplyTo...),
		"Subject":        subject,
		"Auto-Submitted": "auto-generated",
	}
}

func addressList(addresses ...mail.Address) string {
	entries := make([]string, len(addresses))
	for i, a := range addresses {
		if isPlain(a.Name) {
			entries[i] = a.String()
		} else {
			entries[i] = encodeWords(a.Name) + fold + angleAddress(a.Address)
		}
	}
	return strings.Join(entries, ","+fold)
}

// angleAddress returns an address in angle brackets, quoted if it needs that.
func angleAddress(address string) string { return (&mail.Address{Address: address}).String() }

// isPlain reports whether a receiver reads text unchanged if it is not encoded.
func isPlain(text string) bool {
	return len(text) <= maxPlain && isPrintableASCII(text) && !strings.Contains(text, "=?") && text == strings.TrimSpace(text)
}

func isPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// encodeWords returns text as the encoded words of RFC 2047, one to a line.
func encodeWords(text string) string {
	var words []string
	for text != "" {
		end := wordEnd(text)
		words = append(words, "=?UTF-8?B?"+base64.StdEncoding.EncodeToString([]byte(text[:end]))+"?=")
		text = text[end:]
	}
	return strings.Join(words, fold)
}

// wordEnd returns how many bytes of text go into the next encoded word. It never divides a character.
// It prefers to end after a space, because some receivers show a space between the encoded words of a name.
func wordEnd(text string) int {
	if len(text) <= wordSize {
		return len(text)
	}
	if space := strings.LastIndexByte(text[:wordSize], ' '); space > 0 {
		return space + 1
	}
	end := wordSize
	for end > wordSize-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}
