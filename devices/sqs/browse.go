package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// An error from a [Browser] is one of these, by [errors.Is], and its text is a
// sentence for the person who asked.
var (
	ErrInvalid = errors.New("invalid request")
	ErrNoQueue = errors.New("no such queue")
	// ErrBusy is a redrive that has to wait for another.
	ErrBusy = errors.New("busy")
	// ErrUnsupported is an action that a server other than AWS lacks.
	ErrUnsupported = errors.New("unsupported")
	// ErrDenied is an action that the credentials may not take.
	ErrDenied = errors.New("denied")
	// ErrUnavailable is any other failure of SQS, the network or the credentials.
	ErrUnavailable = errors.New("unavailable")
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

// A Browser looks at queues, and acts on them for an operator. Its methods take
// a queue by name only, so their caller cannot lead it to another host. It is
// safe for concurrent use.
type Browser struct {
	link *link
	// own is the queue that the settings name, if they name one.
	own Target
}

// Browsable is the config struct of any SQS device.
type Browsable interface {
	// Browser returns a browser with the device's endpoint, region and
	// credentials. It makes no call until it is used. The caller closes it.
	Browser() *Browser
}

// Browser implements [Browsable].
func (t Target) Browser() *Browser { return &Browser{link: newLink(t), own: t} }

// Browser implements [Browsable].
func (c Choice) Browser() *Browser {
	if c.fixed() {
		return c.sample().Browser()
	}
	return &Browser{link: newLink(c.sample())}
}

// NewBrowser checks settings that come from no channel file, and returns their
// browser. The queue may be left out.
func NewBrowser(t Target) (*Browser, error) {
	checked := t
	checked.Queue = cmp.Or(t.Queue, "any")
	if p := checked.problems(); len(p) > 0 {
		return nil, browseErrorf(ErrInvalid, "%s", p[0].Text)
	}
	return t.Browser(), nil
}

// Own returns the name of the queue in the browser's settings, if they have one.
func (b *Browser) Own() string { return b.own.name() }

// Close releases the browser's connections.
func (b *Browser) Close() error { return b.link.Close() }

// queue returns the client of a queue. The settings' own is reached as they say,
// which may be by a URL in another account; any other is looked up.
func (b *Browser) queue(name string) (*client, error) {
	switch {
	case !queueNamePattern.MatchString(name):
		return nil, browseErrorf(ErrInvalid, "%.100q is not a queue's name, which is 1 to 80 letters, digits, hyphens and underscores, and may end in .fifo", name)
	case name == b.Own():
		return b.link.client(b.own), nil
	}
	return b.link.client(Target{Queue: name}), nil
}

// ask makes one call, and words its failure for a person, since a fault's own
// advice is about a device. A client without a name asks about no one queue.
func (c *client) ask(ctx context.Context, a action, do func(ctx context.Context, api *sqs.Client, url *string) error) error {
	var cause error
	noting := func(ctx context.Context, api *sqs.Client, url *string) error {
		cause = do(ctx, api, url)
		return cause
	}
	var err error
	if c.name == "" {
		err = c.attempt(ctx, a, 0, func(ctx context.Context, api *sqs.Client) error { return noting(ctx, api, nil) })
	} else {
		err = c.call(ctx, a, 0, noting)
	}
	f, ok := errors.AsType[*fault](err)
	if !ok {
		return err
	}
	kind, text := ErrUnavailable, f.text
	call := strings.TrimPrefix(string(f.action), "sqs:")
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](cause); ok {
		status = response.HTTPStatusCode()
	}
	switch {
	case f.class == missing, f.code == "ResourceNotFoundException":
		kind, text = ErrNoQueue, "it does not exist; check its name, the region and the endpoint"
		if f.action == actionLookUp {
			text += ", and that these credentials have " + string(actionLookUp)
		}
		text += " (" + f.said + ")"
	case f.class == denied:
		kind, text = ErrDenied, fmt.Sprintf("access is denied; allow %s for these credentials", f.action)
		if a == actionStartMove && f.action == a {
			text += ", with sqs:ReceiveMessage and sqs:DeleteMessage here and sqs:SendMessage where the messages go"
		}
		text += " (" + f.said + ")"
	case f.class == badMessage:
		kind = ErrInvalid
	case strings.Contains(apiMessage(cause), "already a task running"):
		kind, text = ErrBusy, "a redrive is under way, and SQS runs one at a time for a queue"
	case f.code == "InvalidParameterValue", f.code == "MissingParameter":
		kind, text = ErrInvalid, fmt.Sprintf("%s was refused: %s", call, cmp.Or(apiMessage(cause), f.code))
	case f.code == "UnsupportedOperation", f.code == "InvalidAction", f.code == "UnknownOperationException", status == http.StatusNotImplemented:
		kind, text = ErrUnsupported, fmt.Sprintf("this server does not support %s (%s)", call, cmp.Or(apiMessage(cause), f.code, "HTTP 501"))
	case f.code == "" && status == http.StatusInternalServerError && (a == actionStartMove || a == actionListMoves):
		// These follow a call that worked, and some servers crash on an action that they lack.
		kind, text = ErrUnsupported, fmt.Sprintf("this server seems not to support %s: it answered HTTP 500, and not as SQS does", call)
	}
	if c.name == "" {
		return browseErrorf(kind, "%s: %s", strings.TrimSpace("SQS"+f.queue), text)
	}
	return browseErrorf(kind, "SQS queue %s: %s", f.queue, text)
}

// apiMessage returns the server's own words for an error, if it gave any.
func apiMessage(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return strings.TrimRight(api.ErrorMessage(), ". ")
	}
	return ""
}
