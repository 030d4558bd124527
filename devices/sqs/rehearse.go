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

// standInID is the message id if the stand-in's answer has none.
const standInID = "stand-in"

// rehearsedPool returns a pool that never connects to AWS.
func rehearsedPool(c TargetTemplate, outside devices.Outside) *clientPool {
	p := newClientPool(c)
	p.outside = outside
	return p
}

// callStandIn passes a call to the stand-in, and returns the answer or its fault.
// A refusal that is one of SQS's error codes is treated as that code. Any other
// refusal is a bad message in a send, and denied access in other calls.
func (c *client) callStandIn(ctx context.Context, a action, headers map[string]string, body string) (devices.StandIn, error) {
	reply := c.outside(ctx, devices.Sending{Target: c.name, Headers: headers, Body: []byte(body)})
	err := reply.Err()
	if err == nil {
		return reply, nil
	}
	f := toFault(a, err)
	if devices.IsPermanent(err) {
		f = faultFromCode(a, err.Error(), "", false)
		if f.class == misconfigured && a == actionSend {
			f = faultFromCode(a, "InvalidParameterValue", err.Error(), false)
		} else if f.class == misconfigured {
			f = &fault{class: accessDenied, action: a, code: "AccessDenied", text: err.Error()}
		}
	}
	f.queue = c.name
	f.fromTemplate = c.fromTemplate
	return reply, f
}

// Rehearse implements [devices.Rehearser].
func (c SendConfig) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	return &sender{config: c, clientPool: rehearsedPool(c.TargetTemplate, outside)}, nil
}

func (c *client) rehearseSend(ctx context.Context, messages []outgoing) []sendResponse {
	c.url.CompareAndSwap(nil, &c.name)
	responses := make([]sendResponse, len(messages))
	for i, o := range messages {
		reply, err := c.callStandIn(ctx, actionSend, o.headers(), o.body)
		responses[i] = sendResponse{MessageID: standInID, err: err}
		_ = json.Unmarshal(reply.Body, &responses[i]) // the body need not name an id
	}
	return responses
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
	return rehearsedDeleter{rehearsedPool(c.TargetTemplate, outside), c}, nil
}

// A rehearsedDeleter assumes that each message is still in the queue that its metadata names.
type rehearsedDeleter struct {
	pool   *clientPool
	config DeleteConfig
}

func (r rehearsedDeleter) Process(ctx context.Context, m *devices.Message) devices.Result {
	d := deleter{clientPool: r.pool, config: r.config, receipts: rehearsedReceipts{queue: m.Meta[metaQueue].Data}}
	return d.Process(ctx, m)
}

// rehearsedReceipts has an open receipt for every message of one queue, or of
// all queues if queue is empty. The handle is the message's id.
type rehearsedReceipts struct {
	devices.Receipts
	queue string
}

func (l rehearsedReceipts) Find(_ context.Context, from string, ids []string) (receipts []devices.Receipt, _ error) {
	if l.queue == "" || from == origin(&client{name: l.queue}) {
		for _, id := range ids {
			receipts = append(receipts, devices.Receipt{SourceID: id, Handle: id})
		}
	}
	return receipts, nil
}

func (rehearsedReceipts) Finish(context.Context, string, []string) error { return nil }

func (c *client) rehearseDelete(ctx context.Context, ids []string) []error {
	errs := make([]error, len(ids))
	for i, id := range ids {
		_, errs[i] = c.callStandIn(ctx, actionDelete, map[string]string{"MessageId": id}, "")
	}
	return errs
}

// Rehearse implements [devices.Rehearser]. A stand-in's body lists the bodies that wait in the queue.
func (c ReceiveConfig) Rehearse(env devices.Env, outside devices.Outside) (any, error) {
	c.S3Buckets = nil
	return &fetcher{clientPool: rehearsedPool(c.TargetTemplate, outside), config: c, intake: &intake{ReceiveOptions: c.ReceiveOptions, env: env}}, nil
}

func (f *fetcher) rehearseDrain(ctx context.Context, c *client, m *devices.Message, emit devices.Emit) error {
	reply, err := c.callStandIn(ctx, actionReceive, nil, "")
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
		body := string(element)
		id := standInID + "-" + strconv.Itoa(i+1)
		_ = json.Unmarshal(element, &body) // a JSON string is unquoted; any other value stays JSON
		in := types.Message{MessageId: &id, Body: &body, MessageAttributes: attributes}
		received, err := f.intake.unpack(ctx, c, in, f.intake.env.MaxBody)
		if err != nil {
			m.Log(slog.LevelWarn, "a message was refused, and stays in SQS: "+err.Error())
			continue
		}
		received.Meta[metaMessageID] = devices.Text(id)
		received.Meta[metaQueue] = devices.Text(c.name)
		emit(ctx, received)
	}
	return nil
}
