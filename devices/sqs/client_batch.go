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

// batchTries limits the tries of one entry. Giving up is safe: SQS delivers the
// message again, and intake recognizes its id.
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

// A visibilityChange sets a received message's visibility time-out, counted
// from now. Zero makes the message visible at once.
type visibilityChange struct {
	handle  string
	timeout time.Duration
}

// changeVisibility applies the changes, and returns an error or nil for each.
func (c *client) changeVisibility(ctx context.Context, changes []visibilityChange) []error {
	return c.batch(ctx, actionChangeVisibility, len(changes), func(ctx context.Context, api *sqs.Client, url *string, positions []int) (r batchReply, err error) {
		in := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: url}
		for _, i := range positions {
			in.Entries = append(in.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
				Id: entryID(i), ReceiptHandle: &changes[i].handle, VisibilityTimeout: seconds(changes[i].timeout),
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

// firstFault returns the first error of a batch. It ignores expired handles,
// which need no action.
func firstFault(errs []error) error {
	for _, err := range errs {
		if err != nil && !hasClass(err, expiredHandle) {
			return err
		}
	}
	return nil
}

// entryID returns the id of a batch entry. It uses the position, because a
// message id can occur twice in a batch.
func entryID(position int) *string { return aws.String(strconv.Itoa(position)) }

// A batchCall makes one call for the entries at the given positions.
type batchCall func(ctx context.Context, api *sqs.Client, url *string, positions []int) (batchReply, error)

// batch runs n entries through do, [maxBatch] at a time, and returns an error or nil for each.
func (c *client) batch(ctx context.Context, a action, n int, do batchCall) []error {
	errs := make([]error, n)
	positions := make([]int, n)
	for i := range positions {
		positions[i] = i
	}
	for some := range slices.Chunk(positions, maxBatch) {
		c.callWithRetry(ctx, a, some, errs, do)
	}
	return errs
}

// callWithRetry runs the pending entries through do, and retries those with a
// temporary fault. A call can succeed while single entries fail, so an entry
// counts as done only if the reply lists it as done.
func (c *client) callWithRetry(ctx context.Context, a action, pending []int, errs []error, do batchCall) {
	pause := backoff.Policy{Initial: 100 * time.Millisecond, Max: time.Second}
	for try := 1; len(pending) > 0; try++ {
		var reply batchReply
		err := c.call(ctx, a, 0, func(ctx context.Context, api *sqs.Client, url *string) (err error) {
			reply, err = do(ctx, api, url, pending)
			return err
		})
		for _, i := range pending {
			errs[i] = err
			if err != nil {
				continue
			}
			if f := reply.fault(a, *entryID(i)); f != nil {
				f.queue = c.name
				errs[i] = f
			}
		}
		pending = slices.DeleteFunc(pending, func(i int) bool { return !hasClass(errs[i], temporary) })
		if len(pending) == 0 || try == batchTries {
			return
		}
		if !backoff.Sleep(ctx, pause.Wait(try)) {
			return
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
			return faultFromCode(a, aws.ToString(e.Code), aws.ToString(e.Message), !e.SenderFault)
		}
	}
	if slices.Contains(r.done, id) {
		return nil
	}
	text := "the reply to " + string(a) + " left out a message; if this lasts, check the endpoint"
	return &fault{class: temporary, action: a, unanswered: true, text: text}
}
