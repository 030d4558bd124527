// Package mail has mail-send, the destination that sends each message as an e-mail.
package mail

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
)

// Config holds the settings of a mail-send device.
type Config struct {
	To      []Recipient      `yaml:"to" single:"true" doc:"The recipients. With cc and bcc there may be 100. If the server refuses one, nobody gets the mail."`
	Cc      []Recipient      `yaml:"cc" single:"true" doc:"The recipients of a copy."`
	Bcc     []Recipient      `yaml:"bcc" single:"true" doc:"Recipients that no header shows."`
	From    devices.Template `yaml:"from" doc:"The sender, written as a recipient's address is. By default it is the server's --smtp-from."`
	ReplyTo []Recipient      `yaml:"reply_to" single:"true" doc:"Where answers go, if not to the sender."`
	Subject devices.Template `yaml:"subject" required:"true" doc:"The subject. Line breaks and other control characters become spaces."`
	Body    devices.Template `yaml:"body" doc:"The mail as plain text. Without body, html and attach it is the message's text."`
	HTML    devices.Template `yaml:"html" doc:"The mail as HTML. Placeholder values are escaped, unless the placeholder ends in | @text."`
	Attach  []Attachment     `yaml:"attach" single:"true" doc:"Files to attach. With body and html they may have 32MB."`
	SMTP    *Server          `yaml:"smtp" doc:"The device's own mail server, which needs from. It takes nothing from the --smtp flags."`
}

// Server holds the settings of a device's own mail server.
type Server struct {
	Address  string         `yaml:"server" required:"true" placeholder:"address" doc:"The mail server's HOST:PORT."`
	TLS      string         `yaml:"tls" enum:"starttls,tls,none" doc:"How the connection is secured. The default is starttls, which the server must then offer."`
	User     string         `yaml:"user" doc:"The user to sign in as, which needs TLS."`
	Password devices.Secret `yaml:"password" doc:"The user's password."`
	CAFile   string         `yaml:"ca_file" doc:"A PEM file of the authorities to trust, in place of the system's. It is read again when it changes."`
}

// SendKind returns the mail-send kind.
func SendKind() devices.Kind {
	return devices.DestinationKind("mail-send", "Sends each message as an e-mail.", Config{}, open)
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	var recipients []string
	for _, r := range slices.Concat(c.To, c.Cc, c.Bcc) {
		recipients = append(recipients, r.String())
	}
	return "mail to " + strings.Join(recipients, ", ")
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	recipients := len(c.To) + len(c.Cc) + len(c.Bcc)
	return slices.Concat(
		devices.Require(recipients > 0, "a mail needs a recipient: set to, cc or bcc", "to"),
		devices.Require(recipients <= maxRecipients, fmt.Sprintf("a mail may have %d recipients, with cc and bcc", maxRecipients), "to"),
		devices.Require(c.SMTP == nil || c.From != nil, "a device with its own smtp needs a sender: set from", "from"),
		recipientProblems(c.To, "to"),
		recipientProblems(c.Cc, "cc"),
		recipientProblems(c.Bcc, "bcc"),
		recipientProblems(c.ReplyTo, "reply_to"),
		addressProblems(c.From, "from"),
		htmlProblems(c.HTML),
	)
}

// Validate implements [devices.Validator].
func (s Server) Validate() []devices.Problem {
	_, _, isAddress := smtpsend.SplitServer(s.Address)
	hasTLS := s.TLS != devices.NoTLS
	return slices.Concat(
		devices.Require(isAddress, "write HOST:PORT, such as smtp.example.com:587", "server"),
		devices.Require((s.User == "") == (s.Password == ""), "set both user and password, or neither", "password"),
		devices.Require(hasTLS || s.User == "", "none would send the password unencrypted: use starttls or tls", "tls"),
		devices.Require(hasTLS || s.CAFile == "", "tls: none uses no certificate: remove one of the two", "ca_file"),
	)
}

// isConstant reports whether a template is the same for every message. A setting that is left out is.
func isConstant(t devices.Template) bool { return t == nil || len(t.Literals()) == 1 }
