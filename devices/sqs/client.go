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

// maxBatch is the most messages that SQS accepts or returns in one call.
const maxBatch = 10

// An action is an AWS call, named as in IAM policies.
type action string

const (
	actionLookUp           action = "sqs:GetQueueUrl"
	actionAttributes       action = "sqs:GetQueueAttributes"
	actionSend             action = "sqs:SendMessage"
	actionReceive          action = "sqs:ReceiveMessage"
	actionDelete           action = "sqs:DeleteMessage"
	actionChangeVisibility action = "sqs:ChangeMessageVisibility"
	actionGetObject        action = "s3:GetObject"
	actionPutObject        action = "s3:PutObject"
)

// A client makes the calls to one queue. It is safe for concurrent use, and
// every error that it returns is a *[fault].
type client struct {
	*connection
	name string
	fifo bool
	// fromTemplate is true if the queue's name came from a message, through a
	// template.
	fromTemplate bool
	url          atomic.Pointer[string] // nil until the name has been looked up
	// refusedSize is the queue's own size limit, as far as sqs-send has seen it.
	refusedSize sizeLimit
}

// newClient returns a client with its own connection.
func newClient(t Target) *client { return newConnection(t).client(t) }

// client returns a client for a queue, using this connection's endpoint and
// credentials.
func (conn *connection) client(t Target) *client {
	c := &client{connection: conn, name: t.name(), fifo: t.fifo()}
	if t.url() != nil {
		c.url.Store(&t.Queue)
	}
	return c
}

// callAPI makes one call to SQS that does not need the queue's URL.
func (c *client) callAPI(ctx context.Context, a action, wait time.Duration, do func(context.Context, *sqs.Client) error) error {
	return c.withSession(ctx, a, wait, func(ctx context.Context, s *session) *fault {
		return toFault(a, do(ctx, s.api))
	})
}

// withSession runs one call to AWS under a deadline, because the SDK sets none.
// wait is added to the usual time-out.
func (c *client) withSession(ctx context.Context, a action, wait time.Duration, do func(context.Context, *session) *fault) error {
	ctx, cancel := context.WithTimeout(ctx, wait+c.callTimeout)
	defer cancel()
	s, err := c.connect(ctx)
	if err != nil {
		return &fault{class: misconfigured, action: a, queue: c.name, text: err.Error()}
	}
	// Get the credentials first, so that their errors can be told from those of
	// the call. This is cheap, because the SDK caches them.
	var f *fault
	_, err = s.Config.Credentials.Retrieve(ctx)
	if err != nil {
		f = toFault(a, credentialsError{err, c.target.RoleARN})
	} else {
		f = do(ctx, s)
	}
	if f == nil {
		return nil
	}
	f.queue = c.name + " " + s.location
	f.fromTemplate = c.fromTemplate
	if f.class == unauthenticated {
		// The SDK reads a credentials file only once. A new session will see
		// renewed credentials.
		_ = c.Close()
	}
	return f
}

// call makes one call to SQS that needs the queue's URL. It looks the URL up
// first if necessary.
func (c *client) call(ctx context.Context, a action, wait time.Duration, do func(ctx context.Context, api *sqs.Client, url *string) error) error {
	if c.url.Load() == nil {
		if err := c.lookUp(ctx); err != nil {
			return err
		}
	}
	return c.callAPI(ctx, a, wait, func(ctx context.Context, api *sqs.Client) error { return do(ctx, api, c.url.Load()) })
}

func (c *client) lookUp(ctx context.Context) error {
	return c.callAPI(ctx, actionLookUp, 0, func(ctx context.Context, api *sqs.Client) error {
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

// queueSettings are the queue attributes that receivers depend on.
type queueSettings struct {
	// visibility is zero if it is unknown.
	visibility time.Duration
	// mayHaveDLQ is true if the queue has a dead-letter queue, or if that is
	// unknown.
	mayHaveDLQ bool
}

// settings returns the queue's settings, which also proves that the queue
// exists. The permission to read them is optional: without it, the settings are
// unknown and there is no error.
func (c *client) settings(ctx context.Context) (queueSettings, error) {
	const visibility, redrive = types.QueueAttributeNameVisibilityTimeout, types.QueueAttributeNameRedrivePolicy
	settings := queueSettings{mayHaveDLQ: true}
	err := c.call(ctx, actionAttributes, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
			QueueUrl:       url,
			AttributeNames: []types.QueueAttributeName{visibility, redrive},
		})
		if err != nil {
			return err
		}
		n, _ := strconv.Atoi(out.Attributes[string(visibility)]) // zero means unknown
		settings.visibility = time.Duration(n) * time.Second
		settings.mayHaveDLQ = out.Attributes[string(redrive)] != ""
		return nil
	})
	if f, ok := errors.AsType[*fault](err); ok && f.class == accessDenied && f.action == actionAttributes {
		return settings, nil
	}
	return settings, err
}

// looksEmpty reports whether SQS estimates that no message is visible. It
// returns false if the estimate cannot be read.
func (c *client) looksEmpty(ctx context.Context) bool {
	const depth = types.QueueAttributeNameApproximateNumberOfMessages
	empty := false
	_ = c.call(ctx, actionAttributes, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: url, AttributeNames: []types.QueueAttributeName{depth}})
		empty = err == nil && out.Attributes[string(depth)] == "0"
		return err
	})
	return empty
}

// A receiveRequest is one request for messages. Neither duration may be zero: the SDK
// omits a zero, and SQS would then use the queue's default.
type receiveRequest struct {
	count            int
	wait, visibility time.Duration
	// receiveAttemptID is for FIFO queues. If a reply is lost, a request with the same id
	// returns the same messages.
	receiveAttemptID string
}

func (c *client) receive(ctx context.Context, request receiveRequest) (messages []types.Message, err error) {
	in := &sqs.ReceiveMessageInput{
		MaxNumberOfMessages:         int32(request.count),
		WaitTimeSeconds:             seconds(request.wait),
		VisibilityTimeout:           seconds(request.visibility),
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	}
	if c.fifo {
		in.ReceiveRequestAttemptId = &request.receiveAttemptID
	}
	err = c.call(ctx, actionReceive, request.wait, func(ctx context.Context, api *sqs.Client, url *string) error {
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
