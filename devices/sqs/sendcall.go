package sqs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// An answer is what SQS says of one message that was sent.
type answer struct {
	MessageID      string `json:"MessageId"`
	SequenceNumber string `json:",omitempty"`
	// err is a *[fault], or nil if SQS has the message.
	err error
}

// send sends up to [maxBatch] checked messages in one request. It returns an
// answer for each, or else the error of the whole call.
func (c *client) send(ctx context.Context, messages []outgoing) (answers []answer, err error) {
	if c.outside != nil {
		return c.rehearseSend(ctx, messages), nil
	}
	// A device gives all its messages the same delay.
	var options []func(*sqs.Options)
	if delay := messages[0].delay; delay != nil && *delay == 0 {
		options = append(options, sqs.WithAPIOptions(addZeroDelay))
	}
	var request progress
	err = c.call(ctx, actionSend, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		ctx = request.watch(ctx)
		if len(messages) == 1 {
			a, err := sendOne(ctx, api, url, messages[0], options...)
			answers = []answer{a}
			return err
		}
		in := &sqs.SendMessageBatchInput{QueueUrl: url}
		for i, o := range messages {
			in.Entries = append(in.Entries, o.entry(i))
		}
		out, err := api.SendMessageBatch(ctx, in, options...)
		if err == nil {
			answers = c.answers(out, len(messages))
		}
		return err
	})
	if f, failed := errors.AsType[*fault](err); failed {
		request.judge(f)
	}
	return answers, err
}

// A progress says how much of a request has been written.
type progress struct{ begun, whole atomic.Bool }

func (p *progress) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { p.begun.Store(true) },
		WroteRequest: func(info httptrace.WroteRequestInfo) { p.whole.Store(info.Err == nil) },
	})
}

// judge marks the fault of a request that was begun and not refused. A success that can't be read counts as no answer.
func (p *progress) judge(f *fault) {
	if !p.begun.Load() || f.code != "" || f.status >= http.StatusMultipleChoices {
		return
	}
	f.doubtful = true
	f.unanswered = p.whole.Load() || f.status != 0
}

// entry returns the message as it stands at a position in a request.
func (o outgoing) entry(position int) types.SendMessageBatchRequestEntry {
	e := types.SendMessageBatchRequestEntry{
		Id:                     entryID(position),
		MessageBody:            &o.body,
		MessageGroupId:         optional(o.groupID),
		MessageDeduplicationId: optional(o.dedupID),
		DelaySeconds:           seconds(aws.ToDuration(o.delay)),
	}
	if len(o.attributes) > 0 {
		e.MessageAttributes = o.attributes
	}
	if o.traceHeader != "" {
		e.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{
			traceHeader: {DataType: aws.String("String"), StringValue: &o.traceHeader},
		}
	}
	return e
}

// sendOne makes the call for a message that goes alone. Its error is not yet a fault.
func sendOne(ctx context.Context, api *sqs.Client, url *string, o outgoing, options ...func(*sqs.Options)) (answer, error) {
	e := o.entry(0)
	out, err := api.SendMessage(ctx, &sqs.SendMessageInput{
		QueueUrl: url, MessageBody: e.MessageBody, MessageAttributes: e.MessageAttributes, MessageSystemAttributes: e.MessageSystemAttributes,
		MessageGroupId: e.MessageGroupId, MessageDeduplicationId: e.MessageDeduplicationId, DelaySeconds: e.DelaySeconds,
	}, options...)
	if err != nil {
		return answer{}, err
	}
	// Any web server can say 200. Only an id says that SQS has the message.
	if aws.ToString(out.MessageId) == "" {
		return answer{}, errors.New("the reply has no message id")
	}
	return answer{MessageID: *out.MessageId, SequenceNumber: aws.ToString(out.SequenceNumber)}, nil
}

// answers accounts for each of n entries. One that the reply leaves out is unanswered.
func (c *client) answers(out *sqs.SendMessageBatchOutput, n int) []answer {
	reply, taken := batchReply{failed: out.Failed}, map[string]answer{}
	for _, e := range out.Successful {
		if id := aws.ToString(e.Id); aws.ToString(e.MessageId) != "" {
			reply.done = append(reply.done, id)
			taken[id] = answer{MessageID: *e.MessageId, SequenceNumber: aws.ToString(e.SequenceNumber)}
		}
	}
	answers := make([]answer, n)
	for i := range answers {
		answers[i] = taken[*entryID(i)]
		if f := reply.fault(actionSend, *entryID(i)); f != nil {
			f.queue, f.chosen = c.name, c.chosen
			answers[i].err = f
		}
	}
	return answers
}

// addZeroDelay writes a delay of 0 into a request before it is signed. The SDK
// leaves a zero out, and SQS would then apply the queue's own delay.
func addZeroDelay(stack *middleware.Stack) error {
	return stack.Serialize.Add(middleware.SerializeMiddlewareFunc("ZeroDelay",
		func(ctx context.Context, in middleware.SerializeInput, next middleware.SerializeHandler) (out middleware.SerializeOutput, meta middleware.Metadata, err error) {
			if in.Request, err = withZeroDelay(in.Request.(*smithyhttp.Request)); err != nil {
				return out, meta, err
			}
			return next.HandleSerialize(ctx, in)
		}), middleware.After)
}

func withZeroDelay(r *smithyhttp.Request) (*smithyhttp.Request, error) {
	var input map[string]any
	if err := json.NewDecoder(r.GetStream()).Decode(&input); err != nil {
		return nil, err
	}
	entries, isBatch := input["Entries"].([]any)
	if !isBatch {
		entries = []any{input}
	}
	for _, e := range entries {
		e.(map[string]any)["DelaySeconds"] = 0
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(input); err != nil {
		return nil, err
	}
	r.ContentLength = int64(body.Len())
	return r.SetStream(bytes.NewReader(body.Bytes()))
}
