package sqs

import (
	"cmp"
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// Browsable is implemented by the config struct of every SQS device.
type Browsable interface {
	// AdminClient returns a client with the device's endpoint, region and
	// credentials. It makes no call until it is used. The caller closes it.
	AdminClient() *AdminClient
}

// An AdminClient lets package admin reach SQS exactly as a device does: with
// the same endpoint rules, credentials, time-outs and error classes. No device
// uses it. It is safe for concurrent use.
type AdminClient struct {
	connection *connection
	// own is the queue in the settings. It is zero if they name no fixed queue.
	own Target
}

// AdminClient implements [Browsable].
func (t Target) AdminClient() *AdminClient { return &AdminClient{connection: newConnection(t), own: t} }

// AdminClient implements [Browsable].
func (c TargetTemplate) AdminClient() *AdminClient {
	if c.isFixed() {
		return c.sample().AdminClient()
	}
	return &AdminClient{connection: newConnection(c.sample())}
}

// NewAdminClient validates settings that do not come from a channel file, and
// returns a client that uses them. The queue is optional.
func NewAdminClient(t Target) (*AdminClient, error) {
	checked := t
	checked.Queue = cmp.Or(t.Queue, "any")
	if p := checked.problems(); len(p) > 0 {
		return nil, errors.New(p[0].Text)
	}
	return t.AdminClient(), nil
}

// OwnQueue returns the name of the queue in the settings, if they have one.
func (a *AdminClient) OwnQueue() string { return a.own.name() }

// Close releases the client's connections.
func (a *AdminClient) Close() error { return a.connection.Close() }

// Queue returns the queue with this name. If the settings give that queue by
// its URL, which may be in another account, the URL is used. Otherwise the
// first call looks the name up.
func (a *AdminClient) Queue(name string) AdminQueue {
	if name == a.OwnQueue() {
		return AdminQueue{a.connection.client(a.own)}
	}
	return AdminQueue{a.connection.client(Target{Queue: name})}
}

// QueueAt returns the queue with a URL that SQS has listed. With an empty URL
// the result is for calls about the whole account.
func (a *AdminClient) QueueAt(url string) AdminQueue {
	return AdminQueue{a.connection.client(Target{Queue: url})}
}

// IsQueueName reports whether SQS allows name as the name of a queue.
func IsQueueName(name string) bool { return queueNamePattern.MatchString(name) }

// QueueName returns the name in a queue's URL.
func QueueName(url string) string { return Target{Queue: url}.name() }

// An AdminQueue makes an [AdminClient]'s calls about one queue.
type AdminQueue struct{ client *client }

// Name returns the queue's name.
func (q AdminQueue) Name() string { return q.client.name }

// IsFIFO reports whether the queue is a FIFO queue.
func (q AdminQueue) IsFIFO() bool { return q.client.fifo }

// URL returns the queue's URL, or "" if it has not been looked up yet.
func (q AdminQueue) URL() string { return aws.ToString(q.client.url.Load()) }

// Call runs do once, with a deadline. iamAction names the call, such as
// "sqs:ListQueues". url is nil if the queue has no name. An error is a *[CallError].
func (q AdminQueue) Call(ctx context.Context, iamAction string, do func(ctx context.Context, api *sqs.Client, url *string) error) error {
	var err error
	if q.client.name == "" {
		err = q.client.callAPI(ctx, action(iamAction), 0, func(ctx context.Context, api *sqs.Client) error {
			return do(ctx, api, nil)
		})
	} else {
		err = q.client.call(ctx, action(iamAction), 0, do)
	}
	f, ok := errors.AsType[*fault](err)
	if !ok {
		return err
	}
	return &CallError{
		Action:     string(f.action),
		Queue:      f.queue,
		Code:       f.code,
		ServerText: f.serverText,
		Text:       f.text,
		Missing:    f.class == queueMissing,
		Denied:     f.class == accessDenied,
		BadMessage: f.class == badMessage,
	}
}

// A CallError is the failure of [AdminQueue.Call].
type CallError struct {
	// Action is the call that failed. It may be the lookup of the queue's URL.
	Action string
	// Queue is the queue's name, followed by the endpoint or region if that is known.
	Queue string
	// Code and ServerText come from the server. Either may be empty.
	Code, ServerText string
	// Text explains the failure as a device would.
	Text string
	// Missing means that the queue does not exist, Denied that a permission is
	// lacking, and BadMessage that SQS will never accept the message.
	Missing, Denied, BadMessage bool
}

func (e *CallError) Error() string { return "SQS queue " + e.Queue + ": " + e.Text }
