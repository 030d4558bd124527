// Package admin lists and describes SQS queues, sends single messages and
// starts redrives. The console and the command line use it. No device does, so
// it is not on the path of a channel's messages.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluice-engine/sluice/devices/sqs"
)

// An error from a [Browser] matches one of these with [errors.Is]. Its text is
// written for the operator.
var (
	ErrInvalid = errors.New("invalid request")
	ErrNoQueue = errors.New("no such queue")
	// ErrBusy means that another redrive of the queue is running.
	ErrBusy = errors.New("busy")
	// ErrUnsupported means that the server, which is not AWS, lacks the action.
	ErrUnsupported = errors.New("unsupported")
	// ErrDenied means that the credentials have no permission for the action.
	ErrDenied = errors.New("denied")
	// ErrUnavailable is any other failure of SQS, the network or the credentials.
	ErrUnavailable = errors.New("unavailable")
)

// The AWS calls, named as in IAM policies.
const (
	actionLookUp      = "sqs:GetQueueUrl"
	actionAttributes  = "sqs:GetQueueAttributes"
	actionSend        = "sqs:SendMessage"
	actionList        = "sqs:ListQueues"
	actionListSources = "sqs:ListDeadLetterSourceQueues"
	actionStartMove   = "sqs:StartMessageMoveTask"
	actionListMoves   = "sqs:ListMessageMoveTasks"
)

type browseError struct {
	kind error
	text string
}

func (e browseError) Error() string { return e.text }
func (e browseError) Unwrap() error { return e.kind }

func browseErrorf(kind error, format string, args ...any) error {
	return browseError{kind, fmt.Sprintf(format, args...)}
}

// A Browser inspects queues and acts on them for an operator. Its methods take
// queue names and never URLs, so a caller cannot direct it to another host. It
// is safe for concurrent use.
type Browser struct {
	client *sqs.AdminClient
}

// BrowserFor returns a browser with a device's endpoint, region and
// credentials. It makes no call until it is used. The caller closes it.
func BrowserFor(device sqs.Browsable) *Browser {
	return &Browser{client: device.AdminClient()}
}

// NewBrowser validates settings that do not come from a channel file, and
// returns a browser that uses them. The queue is optional.
func NewBrowser(t sqs.Target) (*Browser, error) {
	client, err := sqs.NewAdminClient(t)
	if err != nil {
		return nil, browseErrorf(ErrInvalid, "%v", err)
	}
	return &Browser{client: client}, nil
}

// Own returns the name of the queue in the browser's settings, if they have one.
func (b *Browser) Own() string { return b.client.OwnQueue() }

// Close releases the browser's connections.
func (b *Browser) Close() error { return b.client.Close() }

// A queue makes the calls about one queue, or about the account if it has no name.
type queue struct{ sqs.AdminQueue }

// queue checks a name that the operator gave, and returns that queue.
func (b *Browser) queue(name string) (queue, error) {
	if !sqs.IsQueueName(name) {
		return queue{}, browseErrorf(ErrInvalid, "%.100q is not a queue's name, which is 1 to 80 letters, digits, hyphens and underscores, and may end in .fifo", name)
	}
	return queue{b.client.Queue(name)}, nil
}

// call makes one call, and rewords its error for an operator. The original
// text gives advice about a device's settings, which does not apply here.
func (c queue) call(ctx context.Context, action string, do func(ctx context.Context, api *awssqs.Client, url *string) error) error {
	var sdkErr error
	err := c.Call(ctx, action, func(ctx context.Context, api *awssqs.Client, url *string) error {
		sdkErr = do(ctx, api, url)
		return sdkErr
	})
	failure, ok := errors.AsType[*sqs.CallError](err)
	if !ok {
		return err
	}
	e := classify(action, failure, sdkErr)
	if c.Name() == "" {
		return browseErrorf(e.kind, "%s: %s", strings.TrimSpace("SQS"+failure.Queue), e.text)
	}
	return browseErrorf(e.kind, "SQS queue %s: %s", failure.Queue, e.text)
}

// classify chooses the kind and the text of a failed call. f.Action differs
// from action if the lookup of the queue's URL failed. sdkErr is then nil.
func classify(action string, f *sqs.CallError, sdkErr error) browseError {
	call := strings.TrimPrefix(f.Action, "sqs:")
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](sdkErr); ok {
		status = response.HTTPStatusCode()
	}
	isMoveAction := action == actionStartMove || action == actionListMoves
	switch {
	case f.Missing, f.Code == "ResourceNotFoundException":
		text := "it does not exist; check its name, the region and the endpoint"
		if f.Action == actionLookUp {
			text += ", and that these credentials have " + actionLookUp
		}
		return browseError{ErrNoQueue, text + " (" + f.ServerText + ")"}
	case f.Denied:
		text := fmt.Sprintf("access is denied; allow %s for these credentials", f.Action)
		if f.Action == actionStartMove {
			text += ", with sqs:ReceiveMessage and sqs:DeleteMessage here and sqs:SendMessage where the messages go"
		}
		return browseError{ErrDenied, text + " (" + f.ServerText + ")"}
	case f.BadMessage:
		return browseError{ErrInvalid, f.Text}
	case strings.Contains(apiMessage(sdkErr), "already a task running"):
		return browseError{ErrBusy, "a redrive is under way, and SQS runs one at a time for a queue"}
	case f.Code == "InvalidParameterValue", f.Code == "MissingParameter":
		return browseError{ErrInvalid, fmt.Sprintf("%s was refused: %s", call, cmp.Or(apiMessage(sdkErr), f.Code))}
	case f.Code == "UnsupportedOperation", f.Code == "InvalidAction", f.Code == "UnknownOperationException", status == http.StatusNotImplemented:
		detail := cmp.Or(apiMessage(sdkErr), f.Code, "HTTP 501")
		return browseError{ErrUnsupported, fmt.Sprintf("this server does not support %s (%s)", call, detail)}
	case f.Code == "" && status == http.StatusInternalServerError && isMoveAction:
		// Some servers crash on an action that they lack. The move actions
		// always follow a call that worked, so the server is not down.
		return browseError{ErrUnsupported, fmt.Sprintf("this server seems not to support %s: it answered HTTP 500, and not as SQS does", call)}
	}
	return browseError{ErrUnavailable, f.Text}
}

// apiMessage returns the server's text for an error, if it gave one.
func apiMessage(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return strings.TrimRight(api.ErrorMessage(), ". ")
	}
	return ""
}
