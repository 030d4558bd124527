package mail

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxRecipients is the number that every SMTP server must accept.
	maxRecipients = 100
	// maxAddress and maxName are in bytes.
	maxAddress = 254
	maxName    = 1000
)

// A Recipient is one address, or a list of them that the message holds.
type Recipient struct {
	Address devices.Template   `yaml:"address" shorthand:"true" placeholder:"word" doc:"Exactly one address: ann@example.com or Ann <ann@example.com>. A placeholder before the < gives any text for the name. Any other gives a bare address, or a part of one."`
	List    devices.Expression `yaml:"list" doc:"A jq program that gives an array of addresses, in place of address. Each item is exactly one, with or without a name. The array may be empty."`
}

// Validate implements [devices.Validator].
func (r Recipient) Validate() []devices.Problem {
	return devices.Require((r.Address == nil) != (r.List == nil), "set exactly one of address and list")
}

func (r Recipient) String() string {
	if r.List != nil {
		return "each of " + r.List.String()
	}
	return r.Address.String()
}

// recipientProblems checks the addresses of one setting. [Recipient.Validate] cannot, because the
// loader does not call it for a recipient that is written as a single value.
func recipientProblems(recipients []Recipient, key string) (problems []devices.Problem) {
	for i, r := range recipients {
		problems = append(problems, addressProblems(r.Address, key, strconv.Itoa(i))...)
	}
	return problems
}

// addressProblems checks the template of an address, which may be nil.
func addressProblems(t devices.Template, key ...string) []devices.Problem {
	const advice = "write one address, such as ann@example.com or Ann <ann@example.com>; for several recipients write a YAML list"
	return devices.Require(t == nil || canGiveAddress(t), advice, key...)
}

// canGiveAddress reports whether the text around a template's placeholders is right for an address.
func canGiveAddress(t devices.Template) bool {
	literals := t.Literals()
	samples := slices.Repeat([]string{"x"}, len(literals)-1)
	_, err := fillAddress(literals, samples)
	if err != nil && len(samples) > 0 {
		samples[len(samples)-1] = "x@example.com"
		_, err = fillAddress(literals, samples)
	}
	return err == nil
}

// renderAddress returns the address that a template gives for a message.
func renderAddress(ctx context.Context, t devices.Template, m *devices.Message) (mail.Address, error) {
	var values []string
	_, err := t.Render(ctx, m, func(_, value string) (string, error) {
		values = append(values, value)
		return "", nil
	})
	if err != nil {
		return mail.Address{}, err
	}
	address, err := fillAddress(t.Literals(), values)
	return address, devices.Permanent(err)
}

// fillAddress puts values between the literals of a template. Only the literals say where the name
// ends and the address begins, so no value is ever read as the syntax of a header.
func fillAddress(literals, values []string) (mail.Address, error) {
	if len(values) == 0 {
		return parseAddress(literals[0])
	}
	const marker = "\x00"
	pattern := strings.TrimSpace(strings.Join(literals, marker))
	name, address, hasName := strings.Cut(pattern, "<")
	if hasName && strings.HasSuffix(address, ">") {
		name = strings.Trim(name, `" `)
		address = strings.TrimSuffix(address, ">")
	} else {
		name = ""
		address = pattern
	}
	fill := func(text string) string {
		var filled strings.Builder
		for i, piece := range strings.Split(text, marker) {
			if i > 0 && len(values) > 0 {
				filled.WriteString(values[0])
				values = values[1:]
			}
			filled.WriteString(piece)
		}
		return filled.String()
	}
	name = fill(name)
	address = fill(address)
	return newAddress(name, strings.TrimSpace(address))
}

// parseAddress reads exactly one address, with or without a name.
func parseAddress(text string) (mail.Address, error) {
	text = strings.TrimSpace(text)
	parsed, err := mail.ParseAddress(text)
	isGroup := strings.HasSuffix(text, ";")
	if err != nil || isGroup {
		return mail.Address{}, notOneAddress(text)
	}
	return newAddress(parsed.Name, parsed.Address)
}

// newAddress checks a name and a bare address. It converts a domain that is not ASCII.
func newAddress(name, address string) (mail.Address, error) {
	switch {
	case address == "":
		return mail.Address{}, errors.New("the address is empty")
	case len(address) > maxAddress:
		return mail.Address{}, fmt.Errorf("the address is longer than the limit of %d bytes", maxAddress)
	case !isBareAddress(address):
		return mail.Address{}, notOneAddress(address)
	}
	user, domain, _ := strings.Cut(address, "@")
	if utf8.RuneCountInString(domain) < len(domain) {
		var err error
		domain, err = idna.Lookup.ToASCII(domain)
		if err != nil {
			return mail.Address{}, notOneAddress(address)
		}
	}
	name, err := headerText(name, maxName)
	if err != nil {
		return mail.Address{}, fmt.Errorf("the name: %w", err)
	}
	return mail.Address{Name: name, Address: user + "@" + domain}, nil
}

// isBareAddress reports whether text is user@domain, with nothing that a mail server could read in another way.
func isBareAddress(text string) bool {
	isSyntax := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` "(),:;<>[\]`, r) }
	_, err := mail.ParseAddress(text)
	return err == nil && !strings.ContainsFunc(text, isSyntax) && !strings.Contains(text, "=?")
}

// notOneAddress quotes text only if it can do so whole, since redaction would miss a part of a secret.
func notOneAddress(text string) error {
	if len(text) > maxAddress {
		return fmt.Errorf("a text of %d bytes is not exactly one address", len(text))
	}
	return fmt.Errorf("%q is not exactly one address, such as ann@example.com", text)
}

// listAddresses returns the addresses of the setting list.
func listAddresses(ctx context.Context, list devices.Expression, m *devices.Message) ([]mail.Address, error) {
	value, _, err := list.Eval(ctx, m)
	if err != nil {
		return nil, err
	}
	items, isArray := value.([]any)
	if !isArray {
		return nil, devices.Permanent(errors.New("jq must give an array of addresses; if there may be none, add // []"))
	}
	if len(items) > maxRecipients {
		return nil, tooManyAddresses(len(items))
	}
	addresses := make([]mail.Address, len(items))
	for i, item := range items {
		text, isText := item.(string)
		if !isText {
			return nil, devices.Permanent(fmt.Errorf("item %d is not a string", i+1))
		}
		addresses[i], err = parseAddress(text)
		if err != nil {
			return nil, devices.Permanent(fmt.Errorf("item %d: %w", i+1, err))
		}
	}
	return addresses, nil
}

func tooManyAddresses(count int) error {
	return devices.Permanent(fmt.Errorf("there are %d addresses, and the limit is %d; use split to send several mails", count, maxRecipients))
}
