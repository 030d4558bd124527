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

// A sendResponse is SQS's response for one message.
type sendResponse struct {
	MessageID      string `json:"MessageId"`
	SequenceNumber string `json:",omitempty"`
	// err is a *[fault], or nil if SQS has the message.
	err error
}

// send sends up to [maxBatch] checked messages in one request. It returns a
// response for each, or the error of the whole call.
func (c *client) send(ctx context.Context, messages []outgoing) (responses []sendResponse, err error) {
	if c.outside != nil {
		return c.rehearseSend(ctx, messages), nil
	}
	// A device gives all its messages the same delay.
	var options []func(*sqs.Options)
	if delay := messages[0].delay; delay != nil && *delay == 0 {
		options = append(options, sqs.WithAPIOptions(addZeroDelay))
	}
	var request requestProgress
	err = c.call(ctx, actionSend, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		ctx = request.trace(ctx)
		if len(messages) == 1 {
			a, err := sendOne(ctx, api, url, messages[0], options...)
			responses = []sendResponse{a}
			return err
		}
		in := &sqs.SendMessageBatchInput{QueueUrl: url}
		for i, o := range messages {
			in.Entries = append(in.Entries, o.entry(i))
		}
		out, err := api.SendMessageBatch(ctx, in, options...)
		if err == nil {
			responses = c.responses(out, len(messages))
		}
		return err
	})
	if f, failed := errors.AsType[*fault](err); failed {
		request.markFault(f)
	}
	return responses, err
}

// A requestProgress records how much of a request has been written to the
// network.
type requestProgress struct{ started, complete atomic.Bool }

func (p *requestProgress) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { p.started.Store(true) },
		WroteRequest: func(info httptrace.WroteRequestInfo) { p.complete.Store(info.Err == nil) },
	})
}

// markFault marks the fault as doubtful if the request was started and SQS did
// not refuse it. It also marks it as unanswered if all of the request was
// written, or if a successful response could not be read.
func (p *requestProgress) markFault(f *fault) {
	if !p.started.Load() || f.code != "" || f.status >= http.StatusMultipleChoices {
		return
	}
	f.doubtful = true
	f.unanswered = p.complete.Load() || f.status != 0
}

// entry returns the message as the batch entry at a position.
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

// sendOne sends a single message. It returns the SDK's error, not a fault.
func sendOne(ctx context.Context, api *sqs.Client, url *string, o outgoing, options ...func(*sqs.Options)) (sendResponse, error) {
	e := o.entry(0)
	out, err := api.SendMessage(ctx, &sqs.SendMessageInput{
		QueueUrl: url, MessageBody: e.MessageBody, MessageAttributes: e.MessageAttributes, MessageSystemAttributes: e.MessageSystemAttributes,
		MessageGroupId: e.MessageGroupId, MessageDeduplicationId: e.MessageDeduplicationId, DelaySeconds: e.DelaySeconds,
	}, options...)
	if err != nil {
		return sendResponse{}, err
	}
	// Any web server can answer 200. Only a message id proves that SQS has the
	// message.
	if aws.ToString(out.MessageId) == "" {
		return sendResponse{}, errors.New("the reply has no message id")
	}
	return sendResponse{MessageID: *out.MessageId, SequenceNumber: aws.ToString(out.SequenceNumber)}, nil
}

// responses returns a response for each of n entries. An entry that the reply
// leaves out is unanswered.
func (c *client) responses(out *sqs.SendMessageBatchOutput, n int) []sendResponse {
	reply := batchReply{failed: out.Failed}
	taken := map[string]sendResponse{}
	for _, e := range out.Successful {
		if aws.ToString(e.MessageId) != "" {
			id := aws.ToString(e.Id)
			reply.done = append(reply.done, id)
			taken[id] = sendResponse{MessageID: *e.MessageId, SequenceNumber: aws.ToString(e.SequenceNumber)}
		}
	}
	responses := make([]sendResponse, n)
	for i := range responses {
		responses[i] = taken[*entryID(i)]
		if f := reply.fault(actionSend, *entryID(i)); f != nil {
			f.queue = c.name
			f.fromTemplate = c.fromTemplate
			responses[i].err = f
		}
	}
	return responses
}

// addZeroDelay writes a delay of 0 into a request before it is signed. The SDK
// leaves a zero out, and SQS would then apply the queue's own delay.
func addZeroDelay(stack *middleware.Stack) error {
	return stack.Serialize.Add(middleware.SerializeMiddlewareFunc("ZeroDelay",
		func(ctx context.Context, in middleware.SerializeInput, next middleware.SerializeHandler) (out middleware.SerializeOutput, meta middleware.Metadata, err error) {
			in.Request, err = withZeroDelay(in.Request.(*smithyhttp.Request))
			if err != nil {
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
