package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
)

// maxSQSBody is the most that SQS takes, and so the most that is read of a file.
const maxSQSBody = 1 << 20

// exactText is an argument with its bytes as given. Kong would replace those that are not UTF-8.
type exactText string

func (t *exactText) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("text")
	*t = exactText(token.String())
	return err
}

type sqsSendCommand struct {
	Queue     string        `arg:"" help:"The queue's name or URL."`
	Body      exactText     `arg:"" optional:"" help:"The message's body."`
	File      string        `placeholder:"PATH" help:"Take the body from this file, or from standard input if it is -."`
	Attribute []exactText   `sep:"none" placeholder:"NAME=TEXT" help:"A String attribute. Repeat it for more."`
	Number    []exactText   `sep:"none" placeholder:"NAME=N" help:"A Number attribute. Repeat it for more."`
	GroupID   string        `name:"group-id" placeholder:"ID" help:"The message group. On a FIFO queue it defaults to sluice."`
	DedupID   string        `name:"dedup-id" placeholder:"ID" help:"The deduplication id, on a FIFO queue. It defaults to a random one."`
	Delay     time.Duration `help:"How long SQS hides the message, up to 15m, on a standard queue."`
	sqsFlags
}

func (c *sqsSendCommand) Run(p *process) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	draft := sqs.Draft{Body: body, GroupID: c.GroupID, DedupID: c.DedupID, Delay: c.Delay, Attributes: devices.Metadata{}}
	for i, pair := range slices.Concat(c.Attribute, c.Number) {
		name, text, ok := strings.Cut(string(pair), "=")
		if _, repeated := draft.Attributes[name]; !ok || repeated {
			return fmt.Errorf("give the attribute %.100q once, as NAME=VALUE", name)
		}
		draft.Attributes[name] = devices.Text(text)
		if i >= len(c.Attribute) {
			draft.Attributes[name] = devices.Number(text)
		}
	}
	return c.browse(c.Queue, func(ctx context.Context, b *sqsadmin.Browser) error {
		sent, err := b.Send(ctx, b.Own(), draft)
		if err != nil {
			return err
		}
		return c.print(p, sent, func(w io.Writer) { fmt.Fprintf(w, "Sent to %s as %s\n", b.Own(), sent.MessageID) })
	})
}

func (c *sqsSendCommand) body() (string, error) {
	if (c.Body == "") == (c.File == "") {
		return "", errors.New("give either a body that is not empty, or --file")
	}
	if c.File == "" {
		return string(c.Body), nil
	}
	file := os.Stdin
	if c.File != "-" {
		var err error
		if file, err = os.Open(c.File); err != nil {
			return "", fmt.Errorf("cannot read the body: %w", err)
		}
		defer file.Close()
	}
	body, err := io.ReadAll(io.LimitReader(file, maxSQSBody+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the body: %w", err)
	}
	if len(body) > maxSQSBody {
		return "", fmt.Errorf("the body is over the %d bytes that SQS takes", maxSQSBody)
	}
	return string(body), nil
}
