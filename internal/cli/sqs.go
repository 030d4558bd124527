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
	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
	"github.com/sluice-engine/sluice/internal/units"
)

type sqsCommand struct {
	List    sqsListCommand    `cmd:"" help:"List queues with their depth, type, encryption and redrive policy."`
	Show    sqsShowCommand    `cmd:"" help:"Describe one queue. No message is received, because that would count toward the redrive limit."`
	Send    sqsSendCommand    `cmd:"" help:"Send one message."`
	Redrive sqsRedriveCommand `cmd:"" help:"Move a dead-letter queue's messages back with an SQS message move task, and follow it. The task continues if the command is interrupted, and gives the messages new ids. It exits with 1 if the task fails or is cancelled."`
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
func (f sqsFlags) browse(queue string, run func(context.Context, *sqsadmin.Browser) error) error {
	access := sqs.Access{Endpoint: f.Endpoint, Region: f.Region}
	access.Profile = f.Profile
	access.RoleARN = f.RoleARN
	if f.RoleARN != "" {
		access.ExternalID = devices.Secret(os.Getenv("SLUICE_EXTERNAL_ID"))
	}
	b, err := sqsadmin.NewBrowser(sqs.Target{Queue: queue, Access: access})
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
	Cursor string `help:"Continue from the cursor that the previous page printed."`
	sqsFlags
}

func (c *sqsListCommand) Run(p *process) error {
	listing := sqsadmin.Listing{Prefix: c.Prefix, Cursor: c.Cursor, Limit: sqsadmin.MaxListed}
	if c.Limit != nil {
		listing.Limit = *c.Limit
		if listing.Limit == 0 {
			return errors.New("--limit must be above 0; leave it out to list all queues")
		}
	}
	return c.browse("", func(ctx context.Context, b *sqsadmin.Browser) error {
		queues := []sqsadmin.QueueInfo{}
		for {
			page, err := b.List(ctx, listing)
			if err != nil {
				return err
			}
			queues = append(queues, page.Queues...)
			listing.Cursor = page.NextCursor
			if listing.Cursor == "" || c.Limit != nil {
				break
			}
		}
		err := c.print(p, sqsadmin.QueuePage{Queues: queues, NextCursor: listing.Cursor}, func(w io.Writer) { printQueues(w, queues) })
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

func printQueues(w io.Writer, queues []sqsadmin.QueueInfo) {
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

func describePolicy(policy *sqsadmin.RedrivePolicy) string {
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
	return c.browse(c.Queue, func(ctx context.Context, b *sqsadmin.Browser) error {
		q, err := b.Show(ctx, b.Own())
		if err != nil {
			return err
		}
		return c.print(p, q, func(w io.Writer) { printQueue(w, q) })
	})
}

func printQueue(w io.Writer, q sqsadmin.QueueInfo) {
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
