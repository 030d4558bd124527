// Package sqs holds the devices for Amazon SQS: sqs-listen and sqs-send.
//
// They share one client, which alone touches the AWS SDK's calls. It gives
// each call a deadline, accounts for every entry of a batch, and turns each
// error into a fault: a class that says how to respond, and a sentence for the
// operator.
package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/logging"
)

const (
	// maxBatch is the most that SQS receives, deletes or hides in one call.
	maxBatch = 10
	// idleConnections is above any likely number of lanes. With the SDK's 10,
	// further lanes would shake hands anew for each message.
	idleConnections = 256
	// defaultPatience is how long a call may take, beyond a long poll's wait.
	defaultPatience = 10 * time.Second
)

// An action is an SQS call under the name that IAM policies give it.
type action string

const (
	actionLookUp     action = "sqs:GetQueueUrl"
	actionAttributes action = "sqs:GetQueueAttributes"
	actionSend       action = "sqs:SendMessage"
	actionReceive    action = "sqs:ReceiveMessage"
	actionDelete     action = "sqs:DeleteMessage"
	actionHide       action = "sqs:ChangeMessageVisibility"
)

// A client makes the calls to one queue. It is safe for concurrent use, and
// every error that it returns is a *[fault].
type client struct {
	target   Target
	name     string
	fifo     bool
	patience time.Duration
	url      atomic.Pointer[string] // nil until the name has been looked up

	mu      sync.Mutex
	session *session // nil until the first call
}

// A session is the SDK, set up from the environment.
type session struct {
	api         *sqs.Client
	credentials aws.CredentialsProvider
	transport   *http.Transport
	// place names the endpoint or the region, for the operator.
	place string
}

func newClient(t Target) *client {
	c := &client{target: t, name: t.name(), fifo: t.fifo(), patience: defaultPatience}
	if t.url() != nil {
		c.url.Store(&t.Queue)
	}
	return c
}

// Close drops the session and its idle connections. A later call makes a new one.
func (c *client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		c.session.transport.CloseIdleConnections()
		c.session = nil
	}
	return nil
}

// connect is put off until the first call, since loading the SDK's settings
// may use the network, and may fail for a reason that mends.
func (c *client) connect(ctx context.Context) (*session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	// The SDK applies AWS_CA_BUNDLE to its own type of HTTP client only, so it
	// gets one, and ours is made from that one's transport afterwards.
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithRegion(c.region()),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings cannot be loaded (%w); check the AWS_ variables and files", err)
	}
	found := sqs.NewFromConfig(cfg).Options()
	endpoint, region, err := c.target.route(aws.ToString(found.BaseEndpoint), found.Region)
	if err != nil {
		return nil, err
	}

	s := &session{credentials: cfg.Credentials, place: "in " + region}
	s.transport = found.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	s.transport.MaxIdleConns, s.transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	s.api = sqs.NewFromConfig(cfg, func(o *sqs.Options) {
		o.Region, o.HTTPClient = region, plainTransport{s.transport}
		// The callers retry, with a backoff that has no budget to run out of.
		o.Retryer = aws.NopRetryer{}
		if endpoint != "" {
			o.BaseEndpoint, s.place = &endpoint, "at "+endpoint
		}
	})
	c.session = s
	return s, nil
}

// region returns the region that the device itself names, if any. The SDK
// needs it to assume a role.
func (c *client) region() string {
	return cmp.Or(c.target.Region, c.target.urlRegion())
}

// plainTransport sends the SDK's requests, and follows no redirect.
type plainTransport struct{ transport *http.Transport }

// Do hides the request body's WriteTo. The SDK closes the body once a reply
// begins; net/http, still making sure that it has sent everything, then gets an
// error from WriteTo and drops the connection with the reply on it.
func (p plainTransport) Do(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return p.transport.RoundTrip(r)
}

// attempt runs one call under a deadline, which the SDK does not set.
func (c *client) attempt(ctx context.Context, a action, wait time.Duration, do func(context.Context, *sqs.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, wait+c.patience)
	defer cancel()
	s, err := c.connect(ctx)
	if err != nil {
		return &fault{class: misconfigured, action: a, queue: c.name, text: err.Error()}
	}
	// The SDK caches credentials, so asking first costs little and tells their faults apart.
	if _, err = s.credentials.Retrieve(ctx); err != nil {
		err = credentialsError{err}
	} else if err = do(ctx, s.api); err == nil {
		return nil
	}
	f := explain(a, err)
	f.queue = c.name + " " + s.place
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

// visibility returns the queue's visibility time-out, and so shows that the
// queue exists. No device needs the permission for it: if that is lacking, the
// time-out is zero and there is no error.
func (c *client) visibility(ctx context.Context) (time.Duration, error) {
	const name = types.QueueAttributeNameVisibilityTimeout
	var n int
	err := c.call(ctx, actionAttributes, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: url, AttributeNames: []types.QueueAttributeName{name}})
		if err == nil {
			n, _ = strconv.Atoi(out.Attributes[string(name)]) // zero stands for unknown
		}
		return err
	})
	if f, ok := errors.AsType[*fault](err); ok && f.class == denied && f.action == actionAttributes {
		return 0, nil
	}
	return time.Duration(n) * time.Second, err
}

// A poll is one request for messages. Neither duration may be zero, which the
// SDK would leave out, so that the queue's default applied.
type poll struct {
	wait, visibility time.Duration
	// attemptID, when repeated on a FIFO queue, fetches what a lost reply held.
	attemptID string
}

func (c *client) receive(ctx context.Context, p poll) (messages []types.Message, err error) {
	in := &sqs.ReceiveMessageInput{
		MaxNumberOfMessages:         maxBatch,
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
			messages = out.Messages
		}
		return err
	})
	return messages, err
}

// A receipt is SQS's answer to a send.
type receipt struct {
	MessageID      string `json:"MessageId"`
	SequenceNumber string `json:",omitempty"`
}

// send sends a message, unless it is one that SQS would refuse or damage.
func (c *client) send(ctx context.Context, o outgoing) (r receipt, err error) {
	if err := o.check(); err != nil {
		return r, &fault{class: badMessage, action: actionSend, queue: c.name, text: err.Error()}
	}
	err = c.call(ctx, actionSend, 0, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.SendMessage(ctx, &sqs.SendMessageInput{
			QueueUrl:               url,
			MessageBody:            &o.body,
			MessageAttributes:      o.attributes,
			MessageGroupId:         optional(o.groupID),
			MessageDeduplicationId: optional(o.dedupID),
			DelaySeconds:           seconds(o.delay),
		})
		if err != nil {
			return err
		}
		// Any web server can say 200. Only an id says that SQS has the message.
		if r = (receipt{aws.ToString(out.MessageId), aws.ToString(out.SequenceNumber)}); r.MessageID == "" {
			return errors.New("the reply has no message id")
		}
		return nil
	})
	return r, err
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
