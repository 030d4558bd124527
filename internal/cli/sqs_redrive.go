package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
)

type sqsRedriveCommand struct {
	Queue  string `arg:"" help:"The dead-letter queue's name or URL."`
	To     string `xor:"to" placeholder:"NAME" help:"Move the messages to this queue, and not each back to its own."`
	Rate   int    `xor:"rate" placeholder:"N" help:"Move at most this many a second, up to 500. By default SQS chooses."`
	NoWait bool   `help:"Print the progress so far, and do not follow it."`
	Status bool   `xor:"to,rate" help:"Start nothing, and follow the queue's last redrive."`
	sqsFlags
}

func (c *sqsRedriveCommand) Run(p *process) error {
	return c.browse(c.Queue, func(ctx context.Context, b *sqsadmin.Browser) error {
		move, err := c.begin(ctx, b)
		if err != nil {
			return err
		}
		if !c.NoWait {
			move, err = b.Follow(ctx, move, func(m sqsadmin.Move) { fmt.Fprintln(p.stderr, describeMove(m)) })
			if ctx.Err() != nil {
				err = errors.New("interrupted")
			}
			if err != nil {
				return fmt.Errorf("%w; the redrive continues in SQS, and --status follows it again", err)
			}
		}
		if err := c.print(p, move, func(w io.Writer) { fmt.Fprintln(w, describeMove(move)) }); err != nil {
			return err
		}
		if move.Active() || move.State == sqsadmin.MoveCompleted || move.State == sqsadmin.MoveStarted {
			return nil
		}
		return errReported
	})
}

// begin returns the move to follow.
func (c *sqsRedriveCommand) begin(ctx context.Context, b *sqsadmin.Browser) (sqsadmin.Move, error) {
	if !c.Status {
		return b.Redrive(ctx, b.Own(), sqsadmin.Redrive{To: c.To, Rate: c.Rate})
	}
	moves, err := b.Redrives(ctx, b.Own())
	if err != nil {
		return sqsadmin.Move{}, err
	}
	if len(moves) == 0 {
		return sqsadmin.Move{}, fmt.Errorf("SQS has no record of a redrive of %s", b.Own())
	}
	return moves[0], nil
}

func describeMove(m sqsadmin.Move) string {
	if m.State == sqsadmin.MoveStarted {
		return fmt.Sprintf("Redrive of %s started, but it cannot be followed: %s", m.Queue, m.Reason)
	}
	text := fmt.Sprintf("Redrive of %s %s: %d", m.Queue, m.State, m.Moved)
	if m.Total != nil {
		text += fmt.Sprintf(" of %d", *m.Total)
	}
	text += " moved"
	if m.To != "" {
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
