package sqs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	actionStartMove action = "sqs:StartMessageMoveTask"
	actionListMoves action = "sqs:ListMessageMoveTasks"

	maxMoveRate = 500
	// moveLooks is how often in a row a task may be looked for in vain.
	moveLooks = 5
)

// The states of a [Move] that a caller acts on. SQS also has "failed", "cancelling" and "cancelled".
const (
	// MoveStarted is a task that SQS took, and then would say nothing about.
	MoveStarted   = "started"
	MoveRunning   = "running"
	MoveCompleted = "completed"
)

// A Redrive asks that a dead-letter queue's messages be moved.
type Redrive struct {
	// To names the queue that gets them. By default each goes back to its own.
	To string `json:"to"`
	// Rate is the most messages in a second. By default SQS chooses.
	Rate int `json:"rate"`
}

// A Move is the progress of a redrive. Its counts are SQS's estimates.
type Move struct {
	Queue string `json:"queue"`
	State string `json:"state"`
	Moved int64  `json:"moved"`
	// Total is nil until SQS has counted.
	Total *int64 `json:"total,omitempty"`
	To    string `json:"to,omitempty"`
	Rate  int    `json:"rate,omitempty"`
	// Reason says why the task failed, or why it cannot be followed.
	Reason    string    `json:"reason,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`

	// arn is the queue's.
	arn string
}

// Active reports whether the task is known to be at work.
func (m Move) Active() bool { return m.State == MoveRunning || m.State == "cancelling" }

// Redrive starts a message move task, and returns its first progress. SQS
// carries it out, whatever becomes of the caller.
func (b *Browser) Redrive(ctx context.Context, name string, r Redrive) (Move, error) {
	if r.Rate < 0 || r.Rate > maxMoveRate {
		return Move{}, browseErrorf(ErrInvalid, "the rate is 1 to %d messages a second, not %d", maxMoveRate, r.Rate)
	}
	c, source, err := b.describe(ctx, name)
	if err != nil {
		return Move{}, err
	}
	in := &sqs.StartMessageMoveTaskInput{SourceArn: &source.ARN}
	if r.Rate > 0 {
		in.MaxNumberOfMessagesPerSecond = new(int32(r.Rate))
	}
	if r.To != "" {
		_, destination, err := b.describe(ctx, r.To)
		switch {
		case err != nil:
			return Move{}, err
		case destination.ARN == source.ARN:
			return Move{}, browseErrorf(ErrInvalid, "%s cannot be redriven to itself", name)
		case destination.Type != source.Type:
			return Move{}, browseErrorf(ErrInvalid, "%s and %s must both be FIFO queues, or neither", name, r.To)
		}
		in.DestinationArn = &destination.ARN
	}
	// Where these two cannot be asked, SQS's answer to the start decides.
	if sources, err := c.deadLetterSources(ctx); err == nil && len(sources) == 0 && source.RedrivePolicy != nil {
		return Move{}, browseErrorf(ErrInvalid, "%s is no dead-letter queue; its dead letters are in %s, so redrive that", name, source.RedrivePolicy.Queue)
	}
	earlier, _ := c.moves(ctx, source.ARN)
	if len(earlier) > 0 && earlier[0].Active() {
		return Move{}, browseErrorf(ErrBusy, "a redrive of %s is under way, and SQS runs one at a time for a queue", name)
	}
	err = c.ask(ctx, actionStartMove, func(ctx context.Context, api *sqs.Client, _ *string) error {
		out, err := api.StartMessageMoveTask(ctx, in)
		if err == nil && aws.ToString(out.TaskHandle) == "" {
			return errors.New("the reply has no task handle")
		}
		return err
	})
	if errors.Is(err, ErrUnsupported) {
		return Move{}, fmt.Errorf("%w; nothing was moved, but a channel from sqs-listen to sqs-send can move them", err)
	} else if err != nil {
		return Move{}, err
	}
	// SQS lists no handle for a task that has ended, so ours is known by its start.
	move, err := c.findMove(ctx, source.ARN, func(m Move) bool { return len(earlier) == 0 || m.StartedAt.After(earlier[0].StartedAt) })
	if err != nil {
		move = Move{Queue: name, State: MoveStarted, To: r.To, Rate: r.Rate, Reason: err.Error()}
	}
	return move, nil
}

// Redrives returns a queue's last ten move tasks at most, newest first.
func (b *Browser) Redrives(ctx context.Context, name string) ([]Move, error) {
	c, q, err := b.describe(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.moves(ctx, q.ARN)
}

// Follow asks about a move until it is no longer active, calls changed with
// each step on the way, and returns the last that it saw.
func (b *Browser) Follow(ctx context.Context, move Move, changed func(Move)) (Move, error) {
	c, err := b.queue(move.Queue)
	if err != nil {
		return move, err
	}
	pause := backoff.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	for n := 1; move.Active(); {
		changed(move)
		for last := move; move.State == last.State && move.Moved == last.Moved; n++ {
			if !backoff.Sleep(ctx, pause.Wait(n)) {
				return move, ctx.Err()
			}
			if move, err = c.findMove(ctx, last.arn, func(m Move) bool { return m.StartedAt.Equal(last.StartedAt) }); err != nil {
				return last, err
			}
		}
	}
	return move, nil
}

func (b *Browser) describe(ctx context.Context, name string) (*client, QueueInfo, error) {
	c, err := b.queue(name)
	if err != nil {
		return nil, QueueInfo{}, err
	}
	q, err := c.describe(ctx)
	return c, q, err
}

// findMove returns the newest task that is wanted. It outlasts a short outage, and a list that lags.
func (c *client) findMove(ctx context.Context, arn string, wanted func(Move) bool) (Move, error) {
	pause := backoff.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	for look := 1; ; look++ {
		moves, err := c.moves(ctx, arn)
		if i := slices.IndexFunc(moves, wanted); i >= 0 {
			return moves[i], nil
		}
		if err == nil {
			err = browseErrorf(ErrUnavailable, "SQS does not list the task among those of %s", c.name)
		}
		if !errors.Is(err, ErrUnavailable) || look == moveLooks || !backoff.Sleep(ctx, pause.Wait(look)) {
			return Move{}, err
		}
	}
}

func (c *client) moves(ctx context.Context, arn string) (moves []Move, err error) {
	err = c.ask(ctx, actionListMoves, func(ctx context.Context, api *sqs.Client, _ *string) error {
		out, err := api.ListMessageMoveTasks(ctx, &sqs.ListMessageMoveTasksInput{SourceArn: &arn, MaxResults: new(int32(10))})
		if err != nil {
			return err
		}
		moves = make([]Move, len(out.Results))
		for i, task := range out.Results {
			moves[i] = toMove(arn, task)
		}
		return nil
	})
	return moves, err
}

func toMove(arn string, task types.ListMessageMoveTasksResultEntry) Move {
	return Move{
		Queue:     nameInARN(arn),
		State:     strings.ToLower(aws.ToString(task.Status)),
		Moved:     task.ApproximateNumberOfMessagesMoved,
		Total:     task.ApproximateNumberOfMessagesToMove,
		To:        nameInARN(aws.ToString(task.DestinationArn)),
		Rate:      int(aws.ToInt32(task.MaxNumberOfMessagesPerSecond)),
		Reason:    aws.ToString(task.FailureReason),
		StartedAt: time.UnixMilli(task.StartedTimestamp).UTC(),
		arn:       arn,
	}
}
