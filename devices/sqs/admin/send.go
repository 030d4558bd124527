package admin

import (
	"context"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/devices/sqs"
)

// Sent has the ids of a message that SQS has accepted.
type Sent struct {
	MessageID      string `json:"message_id"`
	SequenceNumber string `json:"sequence_number,omitempty"`
	GroupID        string `json:"group_id,omitempty"`
	DedupID        string `json:"dedup_id,omitempty"`
}

// Send sends one message. It does not retry.
func (b *Browser) Send(ctx context.Context, name string, d sqs.Draft) (Sent, error) {
	c, err := b.queue(name)
	if err != nil {
		return Sent{}, err
	}
	draft, err := d.Check(c.IsFIFO())
	if err != nil {
		return Sent{}, browseErrorf(ErrInvalid, "%v", err)
	}
	sent := Sent{GroupID: draft.GroupID(), DedupID: draft.DedupID()}
	err = c.call(ctx, actionSend, func(ctx context.Context, api *awssqs.Client, url *string) (err error) {
		sent.MessageID, sent.SequenceNumber, err = draft.Send(ctx, api, url)
		return err
	})
	return sent, err
}
