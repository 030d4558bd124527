package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxSQSBody is the most that SQS takes, and so the most that is read of a file.
const maxSQSBody = 1 << 20

type sqsCommand struct {
	List    sqsListCommand    `cmd:"" help:"List queues with their depth, type, encryption and redrive policy."`
	Show    sqsShowCommand    `cmd:"" help:"Describe one queue. No message is received."`
	Send    sqsSendCommand    `cmd:"" help:"Send one message."`
	Redrive sqsRedriveCommand `cmd:"" help:"Move a dead-letter queue's messages back, and follow the progress."`
}

// sqsFlags say where SQS is and whom to act as, as a device's settings do.
type sqsFlags struct {
	JSON     bool   `help:"Print JSON."`
	Endpoint string `group:"AWS" placeholder:"URL" help:"A server to use in place of AWS, such as http://127.0.0.1:9324."`
	Region   string `group:"AWS" help:"The region. By default it is the one in the queue's URL, or else follows the AWS SDK's rules."`
	Profile  string `group:"AWS" placeholder:"NAME" help:"A profile in the shared AWS files."`
	RoleARN  string `group:"AWS" name:"role-arn" placeholder:"ARN" help:"An IAM role to assume. Its external id, if any, is read from SLUICE_EXTERNAL_ID."`
}

// browse calls run with a browser whose own queue is the given one, if any. A signal ends its context.
func (f sqsFlags) browse(queue string, run func(context.Context, *sqs.Browser) error) error {
	access := sqs.Access{Endpoint: f.Endpoint, Region: f.Region, Profile: f.Profile, RoleARN: f.RoleARN}
	if f.RoleARN != "" {
		access.ExternalID = devices.Secret(os.Getenv("SLUICE_EXTERNAL_ID"))
	}
	b, err := sqs.NewBrowser(sqs.Target{Queue: queue, Access: access})
	if err != nil {
		return err
	}
	defer b.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return run(ctx, b)
}

func (f sqsFlags) print(p *process, value any, plain func(io.Writer)) error {
	return p.print(f.JSON, value, plain)
}

// print writes value as JSON, or else has plain write it, with tabs between columns.
func (p *process) print(asJSON bool, value any, plain func(io.Writer)) error {
	if asJSON {
		encoder := json.NewEncoder(p.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(p.stdout, 0, 0, 2, ' ', 0)
	plain(table)
	return table.Flush()
}

type sqsListCommand struct {
	Prefix string `help:"List only the queues whose names begin with this."`
	Limit  *int   `placeholder:"N" help:"List one page of this many queues, up to 1000, and not all."`
	Cursor string `help:"Go on after the page that gave this."`
	sqsFlags
}

func (c *sqsListCommand) Run(p *process) error {
	listing := sqs.Listing{Prefix: c.Prefix, Cursor: c.Cursor, Limit: sqs.MaxListed}
	if c.Limit != nil {
		if listing.Limit = *c.Limit; listing.Limit == 0 {
			return errors.New("--limit must be above 0; leave it out to list all queues")
		}
	}
	return c.browse("", func(ctx context.Context, b *sqs.Browser) error {
		queues := []sqs.QueueInfo{}
		for more := true; more; more = listing.Cursor != "" && c.Limit == nil {
			page, err := b.List(ctx, listing)
			if err != nil {
				return err
			}
			queues, listing.Cursor = append(queues, page.Queues...), page.NextCursor
		}
		err := c.print(p, sqs.QueuePage{Queues: queues, NextCursor: listing.Cursor}, func(w io.Writer) { printQueues(w, queues) })
		if c.JSON {
			return err
		}
		for _, q := range queues {
			if q.Error != "" {
				fmt.Fprintln(p.stderr, q.Error)
			}
		}
		if listing.Cursor != "" {
			fmt.Fprintf(p.stderr, "There are more. For the next page add --cursor=%s\n", listing.Cursor)
		} else if len(queues) == 0 {
			fmt.Fprintln(p.stderr, "No queue was found. Check the region, the account and any prefix.")
		}
		return err
	})
}

func printQueues(w io.Writer, queues []sqs.QueueInfo) {
	fmt.Fprintln(w, "NAME\tTYPE\tVISIBLE\tIN FLIGHT\tDELAYED\tENCRYPTION\tDEAD LETTERS")
	for _, q := range queues {
		if q.Details == nil {
			fmt.Fprintf(w, "%s\t%s\t?\t?\t?\t?\t?\n", q.Name, q.Type)
			continue
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%s\t%s\n",
			q.Name, q.Type, q.Depth.Visible, q.Depth.InFlight, q.Depth.Delayed, q.Encryption, describePolicy(q.RedrivePolicy))
	}
}

func describePolicy(policy *sqs.RedrivePolicy) string {
	switch {
	case policy == nil:
		return "none"
	case policy.MaxReceives == 1:
		return "to " + policy.Queue + " after 1 receive"
	}
	return fmt.Sprintf("to %s after %d receives", policy.Queue, policy.MaxReceives)
}

type sqsShowCommand struct {
	Queue string `arg:"" help:"The queue's name or URL."`
	sqsFlags
}

func (c *sqsShowCommand) Run(p *process) error {
	return c.browse(c.Queue, func(ctx context.Context, b *sqs.Browser) error {
		q, err := b.Show(ctx, b.Own())
		if err != nil {
			return err
		}
		return c.print(p, q, func(w io.Writer) { printQueue(w, q) })
	})
}

func printQueue(w io.Writer, q sqs.QueueInfo) {
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "%s\t%s\n", name, value)
		}
	}
	seconds := func(n int) string { return units.FormatDuration(time.Duration(n) * time.Second) }
	row("Name", q.Name)
	row("URL", q.URL)
	row("ARN", q.ARN)
	row("Type", q.Type)
	if q.ContentDedup {
		row("Deduplication", "by content")
	}
	row("Depth", fmt.Sprintf("%d visible, %d in flight, %d delayed", q.Depth.Visible, q.Depth.InFlight, q.Depth.Delayed))
	row("Encryption", q.Encryption)
	row("KMS key", q.KMSKey)
	row("Dead letters", describePolicy(q.RedrivePolicy))
	row("Dead letters from", strings.Join(q.DeadLetterSources, ", "))
	row("Visibility time-out", seconds(q.VisibilitySeconds))
	row("Delay", seconds(q.DelaySeconds))
	row("Retention", seconds(q.RetentionSeconds))
	row("Largest message", fmt.Sprintf("%d bytes", q.MaxMessageBytes))
	if !q.CreatedAt.IsZero() {
		row("Created", q.CreatedAt.Format(time.RFC3339))
	}
}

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
		if draft.Attributes[name] = devices.Text(text); i >= len(c.Attribute) {
			draft.Attributes[name] = devices.Number(text)
		}
	}
	return c.browse(c.Queue, func(ctx context.Context, b *sqs.Browser) error {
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

type sqsRedriveCommand struct {
	Queue  string `arg:"" help:"The dead-letter queue's name or URL."`
	To     string `xor:"to" placeholder:"NAME" help:"Move the messages to this queue, and not each back to its own."`
	Rate   int    `xor:"rate" placeholder:"N" help:"Move at most this many a second, up to 500. By default SQS chooses."`
	NoWait bool   `help:"Print the progress so far, and do not follow it."`
	Status bool   `xor:"to,rate" help:"Start nothing, and follow the queue's last redrive."`
	sqsFlags
}

func (c *sqsRedriveCommand) Run(p *process) error {
	return c.browse(c.Queue, func(ctx context.Context, b *sqs.Browser) error {
		move, err := c.begin(ctx, b)
		if err != nil {
			return err
		}
		if !c.NoWait {
			move, err = b.Follow(ctx, move, func(m sqs.Move) { fmt.Fprintln(p.stderr, describeMove(m)) })
			if ctx.Err() != nil {
				err = errors.New("interrupted")
			}
			if err != nil {
				return fmt.Errorf("%w; the redrive goes on in SQS, and --status follows it again", err)
			}
		}
		if err := c.print(p, move, func(w io.Writer) { fmt.Fprintln(w, describeMove(move)) }); err != nil {
			return err
		}
		if move.Active() || move.State == sqs.MoveCompleted || move.State == sqs.MoveStarted {
			return nil
		}
		return errReported
	})
}

// begin returns the move to follow.
func (c *sqsRedriveCommand) begin(ctx context.Context, b *sqs.Browser) (sqs.Move, error) {
	if !c.Status {
		return b.Redrive(ctx, b.Own(), sqs.Redrive{To: c.To, Rate: c.Rate})
	}
	moves, err := b.Redrives(ctx, b.Own())
	if err != nil {
		return sqs.Move{}, err
	}
	if len(moves) == 0 {
		return sqs.Move{}, fmt.Errorf("SQS remembers no redrive of %s", b.Own())
	}
	return moves[0], nil
}

func describeMove(m sqs.Move) string {
	if m.State == sqs.MoveStarted {
		return fmt.Sprintf("Redrive of %s started, but it cannot be followed: %s", m.Queue, m.Reason)
	}
	text := fmt.Sprintf("Redrive of %s %s: %d", m.Queue, m.State, m.Moved)
	if m.Total != nil {
		text += fmt.Sprintf(" of %d", *m.Total)
	}
	if text += " moved"; m.To != "" {
		text += " to " + m.To
	}
	if m.Reason != "" {
		text += " (" + m.Reason + ")"
	}
	if m.Reason == "CouldNotDetermineMessageSource" {
		text += "; a message has no queue to go back to, so name one with --to"
	}
	return text
}
