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

// A Draft is a message that an operator sends. Only its body is required.
type Draft struct {
	Body       string
	Attributes devices.Metadata
	// On a FIFO queue GroupID defaults to that of sqs-send, and DedupID to a
	// random one, so that a body sent twice arrives twice.
	GroupID, DedupID string
	Delay            time.Duration
}

// Sent says how SQS knows a message that it has taken.
type Sent struct {
	MessageID      string `json:"message_id"`
	SequenceNumber string `json:"sequence_number,omitempty"`
	GroupID        string `json:"group_id,omitempty"`
	DedupID        string `json:"dedup_id,omitempty"`
}

// Send sends one message, and tries once.
func (b *Browser) Send(ctx context.Context, name string, d Draft) (Sent, error) {
	c, err := b.queue(name)
	if err != nil {
		return Sent{}, err
	}
	o, err := d.outgoing(c.fifo)
	if err != nil {
		return Sent{}, browseErrorf(ErrInvalid, "%v", err)
	}
	var a answer
	err = c.ask(ctx, actionSend, func(ctx context.Context, api *sqs.Client, url *string) (err error) {
		a, err = sendOne(ctx, api, url, o)
		return err
	})
	return Sent{MessageID: a.MessageID, SequenceNumber: a.SequenceNumber, GroupID: o.groupID, DedupID: o.dedupID}, err
}

// outgoing returns the draft as it is sent, or why SQS cannot take it.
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
	case !fitsID(d.GroupID) || !fitsID(d.DedupID):
		return o, fmt.Errorf("a group id or dedup id is 1 to %d ASCII characters, with no spaces", maxIDLength)
	case len(d.Attributes) > maxAttributes:
		return o, fmt.Errorf("SQS takes at most %d attributes, and there are %d", maxAttributes, len(d.Attributes))
	}
	o = outgoing{body: d.Body, groupID: d.GroupID, dedupID: d.DedupID}
	if d.Delay != 0 {
		o.delay = &d.Delay
	}
	if fifo {
		o.groupID, o.dedupID = cmp.Or(d.GroupID, defaultGroup), cmp.Or(d.DedupID, rand.Text())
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
