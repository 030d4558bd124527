package sqs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// DeleteKind returns the sqs-delete device.
func DeleteKind() devices.Kind {
	return devices.DestinationKind("sqs-delete", "Deletes each message from the Amazon SQS queue in which it was left.", DeleteConfig{},
		func(c DeleteConfig, env devices.Env) (devices.Processor, error) {
			return &deleter{clientPool: newClientPool(c.TargetTemplate), config: c, receipts: env.Receipts, synchronous: env.Synchronous}, nil
		})
}

// DeleteConfig holds the settings of sqs-delete.
type DeleteConfig struct {
	TargetTemplate
	ErrorOption
}

// Describe implements [devices.Describer].
func (c DeleteConfig) Describe() string { return "from " + c.name() }

// Validate implements [devices.Validator].
func (c DeleteConfig) Validate() []devices.Problem { return c.problems() }

// ValidatePlace implements [devices.PlaceValidator]. It checks the nearest
// sqs-listen or sqs-receive before the device, which is where the messages come
// from.
func (c DeleteConfig) ValidatePlace(place devices.Place) []devices.Problem {
	var p problems
	for _, earlier := range slices.Backward(place.Earlier) {
		var queue, fix string
		switch from := earlier.(type) {
		case *ListenConfig:
			queue = from.name()
			if from.deletes() {
				fix = "commit: process-managed on sqs-listen"
			}
		case *ReceiveConfig:
			if from.isFixed() {
				queue = from.name()
			}
			if from.Delete {
				fix = "delete: false on sqs-receive"
			}
		default:
			continue
		}
		if fix != "" {
			p.add("type", "the messages are deleted as soon as they are stored, so nothing is left for sqs-delete; set %s, or remove this device", fix)
		} else if queue != "" && c.isFixed() && c.name() != queue {
			p.add("queue", "the messages come from %s, and can be deleted only there; name that queue", queue)
		}
		break
	}
	return p
}

// A deleter is an sqs-delete device.
type deleter struct {
	*clientPool
	config      DeleteConfig
	receipts    devices.Receipts
	synchronous bool
}

// Process implements [devices.Processor].
func (d *deleter) Process(ctx context.Context, m *devices.Message) devices.Result {
	return d.ProcessBatch(ctx, []*devices.Message{m})[0]
}

// ProcessBatch implements [devices.BatchProcessor].
func (d *deleter) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := make([]devices.Result, len(messages))
	byQueue := map[*client][]int{}
	for i, m := range messages {
		if m.Meta[metaMessageID].Data == "" {
			err := errors.New("the message has no metadata sqs_message_id, so it did not come from SQS, or a device has removed that")
			results[i] = devices.Fail(devices.Permanent(err))
			continue
		}
		c, err := d.clientFor(ctx, m)
		switch {
		case err != nil:
			results[i] = d.config.result(m, err)
		case d.synchronous && isUnstored(c, m):
			results[i] = d.deleteOnceStored(ctx, c, m)
		default:
			byQueue[c] = append(byQueue[c], i)
		}
	}
	for c, indexes := range byQueue {
		d.deleteFromQueue(ctx, c, indexes, messages, results)
	}
	return results
}

// deleteFromQueue deletes the messages at the given indexes, and sets their results.
func (d *deleter) deleteFromQueue(ctx context.Context, c *client, indexes []int, messages []*devices.Message, results []devices.Result) {
	cancelAll := func(err error) {
		for _, i := range indexes {
			results[i] = devices.Cancel(err)
		}
	}
	ids := make([]string, len(indexes))
	for n, i := range indexes {
		ids[n] = messages[i].Meta[metaMessageID].Data
	}
	deletions, err := d.deleteAll(ctx, c, ids)
	if err != nil {
		cancelAll(err)
		return
	}
	var done []string
	for n, i := range indexes {
		deletion := deletions[ids[n]]
		results[i] = d.deletionResult(c, messages[i], deletion)
		if results[i].Outcome == devices.Passed && deletion.open() {
			done = append(done, ids[n])
		}
	}
	if len(done) == 0 {
		return
	}
	// With a stale handle SQS can report success and delete nothing. Marking the
	// receipts as done makes sure that a redelivery is deleted.
	if err := d.receipts.Finish(ctx, origin(c), done); err != nil {
		cancelAll(err)
	}
}

// isUnstored reports whether m, or the message that it was split from, has just
// been received from the queue and is not stored yet.
func isUnstored(c *client, m *devices.Message) bool {
	return m.ID == "" && strings.HasPrefix(m.SourceID, m.Meta[metaMessageID].Data) && m.Meta[metaQueue].Data == c.name
}

// deleteOnceStored leaves the deletion to the device that received m. Deleting
// now could lose the message: until the synchronous queue has stored it, a
// later device or another part can still fail.
func (d *deleter) deleteOnceStored(ctx context.Context, c *client, m *devices.Message) devices.Result {
	if err := d.receipts.Finish(ctx, passedOrigin(c), []string{m.Meta[metaMessageID].Data}); err != nil {
		return devices.Cancel(err)
	}
	m.Log(slog.LevelInfo, "the message is deleted from SQS once it is stored")
	return devices.Pass()
}

// A deletion is a message's receipt and, if the receipt was open, the result of
// the delete call.
type deletion struct {
	devices.Receipt
	err error
}

func (d deletion) open() bool { return d.Handle != "" && !d.Done }

// deleteAll deletes the messages that have open receipts. The parts of a split
// share one id, and that id is deleted once.
func (d *deleter) deleteAll(ctx context.Context, c *client, ids []string) (map[string]deletion, error) {
	unique := slices.Compact(slices.Sorted(slices.Values(ids)))
	receipts, err := d.receipts.Find(ctx, origin(c), unique)
	if err != nil {
		return nil, err
	}
	deletions := make(map[string]deletion, len(receipts))
	var open []devices.Receipt
	for _, r := range receipts {
		deletions[r.SourceID] = deletion{Receipt: r}
		if deletions[r.SourceID].open() {
			open = append(open, r)
		}
	}
	for some := range slices.Chunk(open, maxBatch) {
		handles := make([]string, len(some))
		for i, r := range some {
			handles[i] = r.Handle
		}
		for i, err := range c.delete(ctx, handles) {
			deletions[some[i].SourceID] = deletion{some[i], err}
		}
	}
	return deletions, nil
}

// deletionResult returns a message's result, and records the deletion in its
// history.
func (d *deleter) deletionResult(c *client, m *devices.Message, del deletion) devices.Result {
	if !del.open() {
		from := m.Meta[metaQueue].Data
		if !del.Done && from != c.name {
			return devices.Fail(devices.Permanent(fmt.Errorf("the message was not left in the SQS queue %s: its metadata sqs_queue is %.100q", c.name, from)))
		}
		m.Log(slog.LevelInfo, "the message is no longer in SQS")
		return devices.Pass()
	}
	exchange := devices.Exchange{Request: "DeleteMessage " + c.name, NoBody: true, Status: "200 OK"}
	if f, failed := errors.AsType[*fault](del.err); failed {
		exchange.Status = f.code
	}
	m.Record(exchange)
	if hasClass(del.err, expiredHandle) {
		m.Log(slog.LevelInfo, "the receipt handle had expired; the message is deleted when SQS delivers it again")
	} else if del.err != nil {
		return d.config.result(m, del.err)
	}
	return devices.Pass()
}
