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
			return &deleter{pool: newPool(c.Choice), config: c, receipts: env.Receipts, synchronous: env.Synchronous}, nil
		})
}

// DeleteConfig holds the settings of sqs-delete.
type DeleteConfig struct {
	Choice
	ErrorOption
}

// Describe implements [devices.Describer].
func (c DeleteConfig) Describe() string { return "from " + c.name() }

// Validate implements [devices.Validator].
func (c DeleteConfig) Validate() []devices.Problem { return c.problems() }

// ValidatePlace implements [devices.PlaceValidator]. The messages come from the nearest receiver before the device.
func (c DeleteConfig) ValidatePlace(place devices.Place) []devices.Problem {
	var p problems
	for _, earlier := range slices.Backward(place.Earlier) {
		var queue, cure string
		switch from := earlier.(type) {
		case *ListenConfig:
			if queue = from.name(); from.deletes() {
				cure = "commit: process-managed on sqs-listen"
			}
		case *ReceiveConfig:
			if from.fixed() {
				queue = from.name()
			}
			if from.Delete {
				cure = "delete: false on sqs-receive"
			}
		default:
			continue
		}
		if cure != "" {
			p.add("type", "the messages are deleted as soon as they are stored, so nothing is left for sqs-delete; set %s, or remove this device", cure)
		} else if queue != "" && c.fixed() && c.name() != queue {
			p.add("queue", "the messages come from %s, and can be deleted only there; name that queue", queue)
		}
		break
	}
	return p
}

type deleter struct {
	*pool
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
			results[i] = devices.Fail(devices.Permanent(errors.New("the message has no metadata sqs_message_id, so it did not come from SQS, or a device has removed that")))
		} else if c, err := d.choose(ctx, m); err != nil {
			results[i] = d.config.result(m, err)
		} else if d.synchronous && isUnstored(c, m) {
			results[i] = d.deleteOnceStored(ctx, c, m)
		} else {
			byQueue[c] = append(byQueue[c], i)
		}
	}
	for c, places := range byQueue {
		ids := make([]string, len(places))
		for n, i := range places {
			ids[n] = messages[i].Meta[metaMessageID].Data
		}
		deletions, err := d.deleteAll(ctx, c, ids)
		var done []string
		for n, i := range places {
			if err != nil {
				results[i] = devices.Cancel(err)
				continue
			}
			deletion := deletions[ids[n]]
			if results[i] = d.conclude(c, messages[i], deletion); results[i].Outcome == devices.Passed && deletion.open() {
				done = append(done, ids[n])
			}
		}
		if len(done) == 0 {
			continue
		}
		// A stale handle can report success and delete nothing, so only this makes the deletion sure.
		if err := d.receipts.Finish(ctx, origin(c), done); err != nil {
			for _, i := range places {
				results[i] = devices.Cancel(err)
			}
		}
	}
	return results
}

// isUnstored reports whether m, or the message that it is a part of, has just been received from the queue.
func isUnstored(c *client, m *devices.Message) bool {
	return m.ID == "" && strings.HasPrefix(m.SourceID, m.Meta[metaMessageID].Data) && m.Meta[metaQueue].Data == c.name
}

// deleteOnceStored leaves the deletion to the device that has received m. Until
// a synchronous queue has stored the message, a later device or another part can still fail.
func (d *deleter) deleteOnceStored(ctx context.Context, c *client, m *devices.Message) devices.Result {
	if err := d.receipts.Finish(ctx, passedOrigin(c), []string{m.Meta[metaMessageID].Data}); err != nil {
		return devices.Cancel(err)
	}
	m.Log(slog.LevelInfo, "the message is deleted from SQS once it is stored")
	return devices.Pass()
}

// A deletion is a message's receipt, and if that was open, SQS's answer to its handle.
type deletion struct {
	devices.Receipt
	err error
}

func (d deletion) open() bool { return d.Handle != "" && !d.Done }

// deleteAll deletes the messages with open receipts, each once, though the parts of a split share an id.
func (d *deleter) deleteAll(ctx context.Context, c *client, ids []string) (map[string]deletion, error) {
	receipts, err := d.receipts.Find(ctx, origin(c), slices.Compact(slices.Sorted(slices.Values(ids))))
	if err != nil {
		return nil, err
	}
	deletions := make(map[string]deletion, len(receipts))
	var open []devices.Receipt
	for _, r := range receipts {
		if deletions[r.SourceID] = (deletion{Receipt: r}); deletions[r.SourceID].open() {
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

// conclude gives a message its result, and notes the deletion in its history.
func (d *deleter) conclude(c *client, m *devices.Message, del deletion) devices.Result {
	if from := m.Meta[metaQueue].Data; !del.open() {
		if !del.Done && from != c.name {
			return devices.Fail(devices.Permanent(fmt.Errorf("the message was not left in the SQS queue %s: its metadata sqs_queue is %.100q", c.name, from)))
		}
		m.Log(slog.LevelInfo, "the message is no longer in SQS")
		return devices.Pass()
	}
	exchange := devices.Exchange{Request: "DeleteMessage " + c.name, Status: "200 OK"}
	if f, failed := errors.AsType[*fault](del.err); failed {
		exchange.Status = f.code
	}
	m.Record(exchange)
	if hasClass(del.err, lostLease) {
		m.Log(slog.LevelInfo, "the receipt handle had expired; the message is deleted when SQS delivers it again")
	} else if del.err != nil {
		return d.config.result(m, del.err)
	}
	return devices.Pass()
}
