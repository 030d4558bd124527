package sqs

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

// standInID is the id of a message that no stand-in names.
const standInID = "stand-in"

// rehearsedPool returns a pool whose link never connects.
func rehearsedPool(c Choice, outside devices.Outside) *pool {
	p := newPool(c)
	p.outside = outside
	return p
}

// standIn hands a call to the stand-in, and returns the answer or its fault. A refusal
// that is one of SQS's error codes is read as that code. Any other is the message's
// fault in a send, and a denial elsewhere.
func (c *client) standIn(ctx context.Context, a action, headers map[string]string, body string) (devices.StandIn, error) {
	reply := c.outside(ctx, devices.Sending{Target: c.name, Headers: headers, Body: []byte(body)})
	err := reply.Err()
	if err == nil {
		return reply, nil
	}
	f := explain(a, err)
	if devices.IsPermanent(err) {
		if f = refusal(a, err.Error(), "", false); f.class == misconfigured && a == actionSend {
			f = refusal(a, "InvalidParameterValue", err.Error(), false)
		} else if f.class == misconfigured {
			f = &fault{class: denied, action: a, code: "AccessDenied", text: err.Error()}
		}
	}
	f.queue, f.chosen = c.name, c.chosen
	return reply, f
}

// Rehearse implements [devices.Rehearser].
func (c SendConfig) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	return &sender{config: c, pool: rehearsedPool(c.Choice, outside)}, nil
}

func (c *client) rehearseSend(ctx context.Context, messages []outgoing) []answer {
	c.url.CompareAndSwap(nil, &c.name)
	answers := make([]answer, len(messages))
	for i, o := range messages {
		reply, err := c.standIn(ctx, actionSend, o.headers(), o.body)
		answers[i] = answer{MessageID: standInID, err: err}
		_ = json.Unmarshal(reply.Body, &answers[i]) // the body need not name an id
	}
	return answers
}

// headers returns the attributes, and the parameters under SQS's names for them.
func (o outgoing) headers() map[string]string {
	headers := map[string]string{}
	for name, a := range o.attributes {
		headers[name] = cmp.Or(aws.ToString(a.StringValue), base64.StdEncoding.EncodeToString(a.BinaryValue))
	}
	if o.groupID != "" {
		headers["MessageGroupId"] = o.groupID
	}
	if o.dedupID != "" {
		headers["MessageDeduplicationId"] = o.dedupID
	}
	if o.traceHeader != "" {
		headers[traceHeader] = o.traceHeader
	}
	if o.delay != nil {
		headers["DelaySeconds"] = strconv.Itoa(int(seconds(*o.delay)))
	}
	return headers
}

// Rehearse implements [devices.Rehearser].
func (c DeleteConfig) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	return rehearsedDeleter{rehearsedPool(c.Choice, outside), c}, nil
}

// A rehearsedDeleter takes each message to be still in the queue that its metadata names.
type rehearsedDeleter struct {
	pool   *pool
	config DeleteConfig
}

func (r rehearsedDeleter) Process(ctx context.Context, m *devices.Message) devices.Result {
	d := deleter{pool: r.pool, config: r.config, receipts: leftIn{queue: m.Meta[metaQueue].Data}}
	return d.Process(ctx, m)
}

// leftIn has an open receipt, whose handle is the id, for each message of one queue, or of any if it names none.
type leftIn struct {
	devices.Receipts
	queue string
}

func (l leftIn) Find(_ context.Context, from string, ids []string) (receipts []devices.Receipt, _ error) {
	if l.queue == "" || from == origin(&client{name: l.queue}) {
		for _, id := range ids {
			receipts = append(receipts, devices.Receipt{SourceID: id, Handle: id})
		}
	}
	return receipts, nil
}

func (leftIn) Finish(context.Context, string, []string) error { return nil }

func (c *client) rehearseDelete(ctx context.Context, ids []string) []error {
	errs := make([]error, len(ids))
	for i, id := range ids {
		_, errs[i] = c.standIn(ctx, actionDelete, map[string]string{"MessageId": id}, "")
	}
	return errs
}

// Rehearse implements [devices.Rehearser]. A stand-in's body lists the bodies that wait in the queue.
func (c ReceiveConfig) Rehearse(env devices.Env, outside devices.Outside) (any, error) {
	c.S3Buckets = nil
	return &fetcher{pool: rehearsedPool(c.Choice, outside), config: c, intake: &intake{Receiving: c.Receiving, env: env}}, nil
}

func (f *fetcher) rehearseDrain(ctx context.Context, c *client, m *devices.Message, emit devices.Emit) error {
	reply, err := c.standIn(ctx, actionReceive, nil, "")
	if err != nil || len(reply.Body) == 0 {
		return err
	}
	var bodies []json.RawMessage
	if json.Unmarshal(reply.Body, &bodies) != nil {
		return devices.Permanent(errors.New("the stand-in's body must be a JSON array, with an element for each message"))
	}
	if limit := f.config.Limit; limit != nil {
		bodies = bodies[:min(len(bodies), *limit)]
	}
	attributes := map[string]types.MessageAttributeValue{}
	for name, text := range reply.Headers {
		attributes[name] = toAttribute(devices.Text(text))
	}
	for i, element := range bodies {
		body, id := string(element), standInID+"-"+strconv.Itoa(i+1)
		_ = json.Unmarshal(element, &body) // only a string stands for its own text
		received, err := f.intake.unpack(ctx, c, types.Message{MessageId: &id, Body: &body, MessageAttributes: attributes}, f.intake.env.MaxBody)
		if err != nil {
			m.Log(slog.LevelWarn, "a message was refused, and stays in SQS: "+err.Error())
			continue
		}
		received.Meta[metaMessageID], received.Meta[metaQueue] = devices.Text(id), devices.Text(c.name)
		emit(ctx, received)
	}
	return nil
}
