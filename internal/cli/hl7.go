package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/mllp"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
)

// maxHL7Message limits one message of a file, and one reply.
const maxHL7Message = 256 * devices.MB

type hl7Command struct {
	Send hl7SendCommand `cmd:"" help:"Send the HL7 messages in files over MLLP, one at a time, and print each acknowledgement. It stops if none comes, and exits with 1 unless every message is accepted."`
}

type hl7SendCommand struct {
	Address  string        `arg:"" help:"The receiver's HOST:PORT."`
	Files    []string      `arg:"" help:"Files with one message or many, or - for standard input."`
	Timeout  time.Duration `default:"30s" help:"How long to wait for each acknowledgement (${default})."`
	TLS      bool          `name:"tls" help:"Use TLS. Each of the three files implies it."`
	CAFile   string        `name:"ca-file" placeholder:"PATH" help:"A PEM file of the authorities to trust, in place of the system's."`
	CertFile string        `placeholder:"PATH" help:"A PEM file of the client certificate to show."`
	KeyFile  string        `placeholder:"PATH" help:"A PEM file of that certificate's private key."`
}

func (c *hl7SendCommand) Run(p *process) error {
	// Read all files first, so that a broken one sends nothing.
	var files []hl7File
	for _, name := range c.Files {
		file, err := openHL7File(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		files = append(files, file)
	}
	sender, err := c.open(p)
	if err != nil {
		return err
	}
	defer sender.(io.Closer).Close()
	sent, passed := 0, 0
	for _, file := range files {
		number := 0
		for m, err := range file.messages() {
			if err != nil {
				return fmt.Errorf("%s: %w", file.name, err)
			}
			number++
			label := fmt.Sprintf("%s, message %d", printable(file.name), number)
			isAccepted, err := c.send(p, sender, label, m)
			if err != nil {
				return err
			}
			sent++
			if isAccepted {
				passed++
			}
		}
	}
	fmt.Fprintf(p.stdout, "%d of %d accepted\n", passed, sent)
	if passed < sent {
		return errReported
	}
	return nil
}

func (c *hl7SendCommand) open(p *process) (devices.Processor, error) {
	config := &mllp.SendConfig{Address: c.Address, Ack: "requested"}
	files := httpcall.TLS{CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile}
	if c.TLS || files != (httpcall.TLS{}) {
		config.TLS = &files
	}
	switch {
	case config.Validate() != nil:
		return nil, errors.New("the first argument is the receiver's HOST:PORT, such as 127.0.0.1:2575")
	case files.Validate() != nil:
		return nil, errors.New("give both --cert-file and --key-file")
	}
	env := devices.Env{MaxBody: maxHL7Message, Log: slog.New(slog.NewTextHandler(p.stderr, nil)), Redact: func(text string) string { return text }}
	device, err := mllp.SendKind().Open(config, env)
	if err != nil {
		return nil, err
	}
	return device.(devices.Processor), nil
}

// send prints what became of one message. It returns an error if no later one may be sent.
func (c *hl7SendCommand) send(p *process, sender devices.Processor, label string, m *devices.Message) (isAccepted bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout)
	defer cancel()
	result := sender.Process(ctx, m)
	exchange := m.TakeNotes().Exchange
	switch {
	case exchange == nil:
		fmt.Fprintf(p.stdout, "%s: not sent: %s\n", label, printable(result.Reason))
	case exchange.Code != 0:
		fmt.Fprintf(p.stdout, "%s: %s\n", label, exchange.Status)
		text := string(formats.TextOrBytes(exchange.Reply, ""))
		for segment := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
			fmt.Fprintf(p.stdout, "  %s\n", printable(segment))
		}
	case result.Outcome == devices.Passed:
		fmt.Fprintf(p.stdout, "%s: sent; it asks for no acknowledgement\n", label)
	default:
		return false, fmt.Errorf("%s: %s", label, printable(result.Reason))
	}
	return result.Outcome == devices.Passed, nil
}

// An hl7File is a file that has been checked. data is nil if it can be read again.
type hl7File struct {
	name string
	data []byte
}

func openHL7File(name string) (file hl7File, err error) {
	file.name = name
	if name == "-" {
		file.data, err = io.ReadAll(os.Stdin)
	} else if info, statErr := os.Stat(name); statErr == nil && !info.Mode().IsRegular() {
		file.data, err = os.ReadFile(name)
	}
	if err != nil {
		return file, err
	}
	isEmpty := true
	for _, err := range file.messages() {
		if err != nil {
			return file, err
		}
		isEmpty = false
	}
	if isEmpty {
		return file, errors.New("it has no HL7 message")
	}
	return file, nil
}

func (f hl7File) messages() iter.Seq2[*devices.Message, error] {
	return format.UntilError(func(yield func(*devices.Message) bool) error {
		content := formats.Section(f.data)
		if f.data == nil {
			opened, err := os.Open(f.name)
			if err != nil {
				return errors.Unwrap(err)
			}
			defer opened.Close()
			size, err := opened.Seek(0, io.SeekEnd)
			if err != nil {
				return err
			}
			content = io.NewSectionReader(opened, 0, size)
		}
		in, err := formats.NewInput(content, "")
		if err != nil {
			return err
		}
		for part, err := range formats.Named("hl7").Split(context.Background(), in, format.Options{MaxPart: maxHL7Message}) {
			if err != nil {
				return err
			}
			m := devices.NewMessage(bytes.Clone(part))
			if in.GivesUTF8Parts() {
				formats.SetCharset(m, "UTF-8")
			}
			if !yield(m) {
				break
			}
		}
		return nil
	})
}
