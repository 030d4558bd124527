package sqs

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// batchTries bounds the tries of one entry. Giving up is safe: the message is
// delivered again, and intake knows its id.
const batchTries = 4

// delete deletes messages, and returns an error or nil for each.
func (c *client) delete(ctx context.Context, handles []string) []error {
	if c.outside != nil {
		return c.rehearseDelete(ctx, handles)
	}
	return c.batch(ctx, actionDelete, len(handles), func(ctx context.Context, api *sqs.Client, url *string, positions []int) (r batchReply, err error) {
		in := &sqs.DeleteMessageBatchInput{QueueUrl: url}
		for _, i := range positions {
			in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: entryID(i), ReceiptHandle: &handles[i]})
		}
		out, err := api.DeleteMessageBatch(ctx, in)
		if err != nil {
			return r, err
		}
		for _, e := range out.Successful {
			r.done = append(r.done, aws.ToString(e.Id))
		}
		r.failed = out.Failed
		return r, nil
	})
}

// A hiding asks that a received message stay hidden for a time from now. Zero
// shows it at once.
type hiding struct {
	handle string
	time   time.Duration
}

// hide sets the visibility of messages, and returns an error or nil for each.
func (c *client) hide(ctx context.Context, hidings []hiding) []error {
	return c.batch(ctx, actionHide, len(hidings), func(ctx context.Context, api *sqs.Client, url *string, positions []int) (r batchReply, err error) {
		in := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: url}
		for _, i := range positions {
			in.Entries = append(in.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
				Id: entryID(i), ReceiptHandle: &hidings[i].handle, VisibilityTimeout: seconds(hidings[i].time),
			})
		}
		out, err := api.ChangeMessageVisibilityBatch(ctx, in)
		if err != nil {
			return r, err
		}
		for _, e := range out.Successful {
			r.done = append(r.done, aws.ToString(e.Id))
		}
		r.failed = out.Failed
		return r, nil
	})
}

// firstFault returns the first error of a batch, other than a lost lease, which mends by itself.
func firstFault(errs []error) error {
	for _, err := range errs {
		if err != nil && !hasClass(err, lostLease) {
			return err
		}
	}
	return nil
}

// entryID names an entry by its position, which cannot repeat as a message id can.
func entryID(position int) *string { return aws.String(strconv.Itoa(position)) }

// A batchCall makes one call for the entries at the given positions.
type batchCall func(ctx context.Context, api *sqs.Client, url *string, positions []int) (batchReply, error)

// batch runs n entries through do, [maxBatch] at a time, and returns an error or nil for each.
func (c *client) batch(ctx context.Context, a action, n int, do batchCall) []error {
	errs, positions := make([]error, n), make([]int, n)
	for i := range positions {
		positions[i] = i
	}
	for some := range slices.Chunk(positions, maxBatch) {
		c.persist(ctx, a, some, errs, do)
	}
	return errs
}

// persist runs the pending entries through do, and again those whose fault is passing.
// Entries fail one by one inside a successful call, so only an entry that the
// reply lists as done counts as done.
func (c *client) persist(ctx context.Context, a action, pending []int, errs []error, do batchCall) {
	pause := backoff.Policy{Initial: 100 * time.Millisecond, Max: time.Second}
	for try := 1; len(pending) > 0; try++ {
		var reply batchReply
		err := c.call(ctx, a, 0, func(ctx context.Context, api *sqs.Client, url *string) (err error) {
			reply, err = do(ctx, api, url, pending)
			return err
		})
		for _, i := range pending {
			if errs[i] = err; err != nil {
				continue
			}
			if f := reply.fault(a, *entryID(i)); f != nil {
				f.queue = c.name
				errs[i] = f
			}
		}
		pending = slices.DeleteFunc(pending, func(i int) bool { return !hasClass(errs[i], passing) })
		if len(pending) == 0 || try == batchTries || !backoff.Sleep(ctx, pause.Wait(try)) {
			break
		}
	}
}

type batchReply struct {
	done   []string
	failed []types.BatchResultErrorEntry
}

// fault returns what went wrong with one entry, or nil.
func (r batchReply) fault(a action, id string) *fault {
	for _, e := range r.failed {
		if aws.ToString(e.Id) == id {
			return refusal(a, aws.ToString(e.Code), aws.ToString(e.Message), !e.SenderFault)
		}
	}
	if slices.Contains(r.done, id) {
		return nil
	}
	return &fault{class: passing, action: a, unanswered: true, text: "the reply to " + string(a) + " left out a message; if this lasts, check the endpoint"}
}
