package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	maxMoveRate = 500
	// moveLookups is how often findMove lists the tasks before it gives up.
	moveLookups = 5
)

// The states of a [Move] that a caller acts on. SQS also has "failed", "cancelling" and "cancelled".
const (
	// MoveStarted means that SQS accepted the task, but its progress cannot be
	// read.
	MoveStarted   = "started"
	MoveRunning   = "running"
	MoveCompleted = "completed"
)

// A Redrive is a request to move a dead-letter queue's messages.
type Redrive struct {
	// To names the destination queue. By default each message returns to its
	// source queue.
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

	// arn is the ARN of the dead-letter queue.
	arn string
}

// Active reports whether the task is known to be running.
func (m Move) Active() bool { return m.State == MoveRunning || m.State == "cancelling" }

// Redrive starts a message move task, and returns its first progress. SQS
// continues the task even if the caller exits.
func (b *Browser) Redrive(ctx context.Context, name string, r Redrive) (Move, error) {
	if r.Rate < 0 || r.Rate > maxMoveRate {
		return Move{}, browseErrorf(ErrInvalid, "the rate is 1 to %d messages a second, not %d", maxMoveRate, r.Rate)
	}
	c, source, err := b.describe(ctx, name)
	if err != nil {
		return Move{}, err
	}
	in := &awssqs.StartMessageMoveTaskInput{SourceArn: &source.ARN}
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
	// If one of the next two calls fails, its check is skipped. SQS then makes
	// the same check when the task starts.
	sources, err := c.deadLetterSources(ctx)
	if err == nil && len(sources) == 0 && source.RedrivePolicy != nil {
		return Move{}, browseErrorf(ErrInvalid, "%s is not a dead-letter queue; its dead letters are in %s, so redrive that", name, source.RedrivePolicy.Queue)
	}
	earlier, _ := c.moves(ctx, source.ARN)
	if len(earlier) > 0 && earlier[0].Active() {
		return Move{}, browseErrorf(ErrBusy, "a redrive of %s is under way, and SQS runs one at a time for a queue", name)
	}
	err = c.call(ctx, actionStartMove, func(ctx context.Context, api *awssqs.Client, _ *string) error {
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
	// SQS lists no handle for a task that has ended, so the start time identifies the new task.
	move, err := c.findMove(ctx, source.ARN, func(m Move) bool {
		return len(earlier) == 0 || m.StartedAt.After(earlier[0].StartedAt)
	})
	if err != nil {
		move = Move{Queue: name, State: MoveStarted, To: r.To, Rate: r.Rate, Reason: err.Error()}
	}
	return move, nil
}

// Redrives returns a queue's most recent move tasks, at most ten, newest first.
func (b *Browser) Redrives(ctx context.Context, name string) ([]Move, error) {
	c, q, err := b.describe(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.moves(ctx, q.ARN)
}

// Follow polls a move until it is no longer active, and returns the last
// progress that it read. It calls changed for each new state or count while the
// move is active.
func (b *Browser) Follow(ctx context.Context, move Move, changed func(Move)) (Move, error) {
	c, err := b.queue(move.Queue)
	if err != nil {
		return move, err
	}
	pause := backoff.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	polls := 0
	for move.Active() {
		changed(move)
		last := move
		for move.State == last.State && move.Moved == last.Moved {
			polls++
			if !backoff.Sleep(ctx, pause.Wait(polls)) {
				return move, ctx.Err()
			}
			move, err = c.findMove(ctx, last.arn, func(m Move) bool { return m.StartedAt.Equal(last.StartedAt) })
			if err != nil {
				return last, err
			}
		}
	}
	return move, nil
}

func (b *Browser) describe(ctx context.Context, name string) (queue, QueueInfo, error) {
	c, err := b.queue(name)
	if err != nil {
		return queue{}, QueueInfo{}, err
	}
	q, err := c.describe(ctx)
	return c, q, err
}

// findMove returns the newest task for which wanted is true. It retries,
// because SQS may be down for a moment or may list a new task late.
func (c queue) findMove(ctx context.Context, arn string, wanted func(Move) bool) (Move, error) {
	pause := backoff.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	for attempt := 1; ; attempt++ {
		moves, err := c.moves(ctx, arn)
		if i := slices.IndexFunc(moves, wanted); i >= 0 {
			return moves[i], nil
		}
		if err == nil {
			err = browseErrorf(ErrUnavailable, "SQS does not list the task among those of %s", c.Name())
		}
		if !errors.Is(err, ErrUnavailable) || attempt == moveLookups {
			return Move{}, err
		}
		if !backoff.Sleep(ctx, pause.Wait(attempt)) {
			return Move{}, err
		}
	}
}

func (c queue) moves(ctx context.Context, arn string) (moves []Move, err error) {
	err = c.call(ctx, actionListMoves, func(ctx context.Context, api *awssqs.Client, _ *string) error {
		out, err := api.ListMessageMoveTasks(ctx, &awssqs.ListMessageMoveTasksInput{SourceArn: &arn, MaxResults: new(int32(10))})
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
