package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/internal/units"
)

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
	ctx, stop := signalContext()
	defer stop()
	return run(ctx, b)
}

func (f sqsFlags) print(p *process, value any, plain func(io.Writer)) error {
	return p.print(f.JSON, value, plain)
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
