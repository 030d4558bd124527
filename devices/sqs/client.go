// Package sqs holds the devices for Amazon SQS.
//
// They share one client, which alone touches the AWS SDK's calls. It gives
// each call a deadline, accounts for every entry of a batch, and turns each
// error into a fault: a class that says how to respond, and a sentence for the
// operator.
package sqs

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// maxBatch is the most that SQS sends, receives, deletes or hides in one call.
const maxBatch = 10

// An action is an AWS call under the name that IAM policies give it.
type action string

const (
	actionLookUp     action = "sqs:GetQueueUrl"
	actionAttributes action = "sqs:GetQueueAttributes"
	actionSend       action = "sqs:SendMessage"
	actionReceive    action = "sqs:ReceiveMessage"
	actionDelete     action = "sqs:DeleteMessage"
	actionHide       action = "sqs:ChangeMessageVisibility"
	actionGetObject  action = "s3:GetObject"
	actionPutObject  action = "s3:PutObject"
)

// A client makes the calls to one queue. It is safe for concurrent use, and
// every error that it returns is a *[fault].
type client struct {
	*link
	name string
	fifo bool
	// chosen says that a message named the queue, through a template.
	chosen bool
	url    atomic.Pointer[string] // nil until the name has been looked up
	// refusedSize is what sqs-send has learned of the queue's own size limit.
	refusedSize sizeLimit
}

// newClient returns a client with a link of its own.
func newClient(t Target) *client { return newLink(t).client(t) }

// client returns a client for a queue that is reached as the link's own is.
func (l *link) client(t Target) *client {
	c := &client{link: l, name: t.name(), fifo: t.fifo()}
	if t.url() != nil {
		c.url.Store(&t.Queue)
	}
	return c
}

// attempt runs one call to SQS.
func (c *client) attempt(ctx context.Context, a action, wait time.Duration, do func(context.Context, *sqs.Client) error) error {
	return c.withSession(ctx, a, wait, func(ctx context.Context, s *session) *fault {
		return explain(a, do(ctx, s.api))
	})
}

// withSession runs one call under a deadline, which the SDK does not set.
func (c *client) withSession(ctx context.Context, a action, wait time.Duration, do func(context.Context, *session) *fault) error {
	ctx, cancel := context.WithTimeout(ctx, wait+c.patience)
	defer cancel()
	s, err := c.connect(ctx)
	if err != nil {
		return &fault{class: misconfigured, action: a, queue: c.name, text: err.Error()}
	}
	// The SDK caches credentials, so asking first costs little and tells their faults apart.
	var f *fault
	if _, err = s.config.Credentials.Retrieve(ctx); err != nil {
		f = explain(a, credentialsError{err, c.target.RoleARN})
	} else if f = do(ctx, s); f == nil {
		return nil
	}
	f.queue, f.chosen = c.name+" "+s.place, c.chosen
	if f.class == unauthenticated {
		// The SDK reads a credentials file once, so only a new session sees it renewed.
		_ = c.Close()
	}
	return f
}

// call is attempt for the calls that need the queue's URL.
func (c *client) call(ctx context.Context, a action, wait time.Duration, do func(ctx context.Context, api *sqs.Client, url *string) error) error {
	if c.url.Load() == nil {
		if err := c.lookUp(ctx); err != nil {
			return err
		}
	}
	return c.attempt(ctx, a, wait, func(ctx context.Context, api *sqs.Client) error { return do(ctx, api, c.url.Load()) })
}

func (c *client) lookUp(ctx context.Context) error {
	return c.attempt(ctx, actionLookUp, 0, func(ctx context.Context, api *sqs.Client) error {
		out, err := api.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &c.name})
		if err != nil {
			return err
		}
		if aws.ToString(out.QueueUrl) == "" {
			return errors.New("the reply has no queue URL")
		}
		c.url.Store(out.QueueUrl)
		return nil
	})
}

// queueSettings are those of a queue's attributes that receivers depend on.
type queueSettings struct {
	// visibility is zero if it is unknown.
	visibility time.Duration
	// redrives says that the queue has a dead-letter queue, or that this is unknown.
	redrives bool
}

// settings returns the queue's settings, and so shows that the queue exists. No
// device needs the permission for it: if that is lacking, they are unknown and there is no error.
func (c *client) settings(ctx context.Context) (queueSettings, error) {
	const visibility, redrive = types.QueueAttributeNameVisibilityTimeout, types.QueueAttributeNameRedrivePolicy
	settings := queueSettings{redrives: true}
	err := c.call(ctx, actionAttributes, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: url, AttributeNames: []types.QueueAttributeName{visibility, redrive}})
		if err != nil {
			return err
		}
		n, _ := strconv.Atoi(out.Attributes[string(visibility)]) // zero stands for unknown
		settings = queueSettings{visibility: time.Duration(n) * time.Second, redrives: out.Attributes[string(redrive)] != ""}
		return nil
	})
	if f, ok := errors.AsType[*fault](err); ok && f.class == denied && f.action == actionAttributes {
		return settings, nil
	}
	return settings, err
}

// showsNoMessage reports whether SQS estimates that no message is visible. It is false if that can't be read.
func (c *client) showsNoMessage(ctx context.Context) bool {
	const depth = types.QueueAttributeNameApproximateNumberOfMessages
	empty := false
	_ = c.call(ctx, actionAttributes, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: url, AttributeNames: []types.QueueAttributeName{depth}})
		empty = err == nil && out.Attributes[string(depth)] == "0"
		return err
	})
	return empty
}

// A poll is one request for messages. Neither duration may be zero, which the
// SDK would leave out, so that the queue's default applied.
type poll struct {
	count            int
	wait, visibility time.Duration
	// attemptID, when repeated on a FIFO queue, fetches what a lost reply held.
	attemptID string
}

func (c *client) receive(ctx context.Context, p poll) (messages []types.Message, err error) {
	in := &sqs.ReceiveMessageInput{
		MaxNumberOfMessages:         int32(p.count),
		WaitTimeSeconds:             seconds(p.wait),
		VisibilityTimeout:           seconds(p.visibility),
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	}
	if c.fifo {
		in.ReceiveRequestAttemptId = &p.attemptID
	}
	err = c.call(ctx, actionReceive, p.wait, func(ctx context.Context, api *sqs.Client, url *string) error {
		in.QueueUrl = url
		out, err := api.ReceiveMessage(ctx, in)
		if err == nil {
			messages = newestCopies(out.Messages)
		}
		return err
	})
	return messages, err
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
