package sqs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

// A Draft is a message that an operator sends by hand. It is checked with the
// rules of sqs-send. Only its body is required.
type Draft struct {
	Body       string
	Attributes devices.Metadata
	// On a FIFO queue, GroupID has the same default as in sqs-send. DedupID
	// defaults to a random id, so a body that is sent twice arrives twice.
	GroupID, DedupID string
	Delay            time.Duration
}

// A CheckedDraft is a draft that is valid for its queue and has its defaults.
type CheckedDraft struct{ message outgoing }

// Check returns the draft ready to send, or the reason why SQS would refuse it.
func (d Draft) Check(fifo bool) (CheckedDraft, error) {
	message, err := d.outgoing(fifo)
	return CheckedDraft{message}, err
}

// GroupID returns the message group, or "" if there is none.
func (d CheckedDraft) GroupID() string { return d.message.groupID }

// DedupID returns the deduplication id, or "" if there is none.
func (d CheckedDraft) DedupID() string { return d.message.dedupID }

// Send sends the draft. Use it inside [AdminQueue.Call], which supplies the arguments.
func (d CheckedDraft) Send(ctx context.Context, api *sqs.Client, url *string) (messageID, sequenceNumber string, err error) {
	a, err := sendOne(ctx, api, url, d.message)
	return a.MessageID, a.SequenceNumber, err
}

func (d Draft) outgoing(fifo bool) (o outgoing, err error) {
	switch {
	case d.Body == "":
		return o, errors.New("the body is empty, which SQS refuses")
	case fifo && d.Delay != 0:
		return o, errors.New("a FIFO queue takes no delay for each message")
	case d.Delay < 0 || d.Delay > maxDelay || d.Delay%time.Second != 0:
		return o, fmt.Errorf("the delay must be whole seconds, up to %d", seconds(maxDelay))
	case !fifo && d.DedupID != "":
		return o, errors.New("only a FIFO queue takes a dedup id")
	case !isValidID(d.GroupID) || !isValidID(d.DedupID):
		return o, fmt.Errorf("a group id or dedup id is 1 to %d ASCII characters, with no spaces", maxIDLength)
	case len(d.Attributes) > maxAttributes:
		return o, fmt.Errorf("SQS takes at most %d attributes, and there are %d", maxAttributes, len(d.Attributes))
	}
	o = outgoing{body: d.Body, groupID: d.GroupID, dedupID: d.DedupID}
	if d.Delay != 0 {
		o.delay = &d.Delay
	}
	if fifo {
		o.groupID = cmp.Or(d.GroupID, defaultGroup)
		o.dedupID = cmp.Or(d.DedupID, rand.Text())
	}
	for _, name := range slices.Sorted(maps.Keys(d.Attributes)) {
		if err := checkAttributeName(name); err != nil {
			return o, fmt.Errorf("attribute %.100q: %w", name, err)
		}
		if d.Attributes[name].Data == "" {
			return o, fmt.Errorf("attribute %s is empty, which SQS refuses; leave it out", name)
		}
		if o.attributes == nil {
			o.attributes = map[string]types.MessageAttributeValue{}
		}
		o.attributes[name] = toAttribute(d.Attributes[name])
	}
	return o, o.check()
}
