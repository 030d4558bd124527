package sqs

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	sqsdevice "github.com/sluice-engine/sluice/devices/sqs"
	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// A browser is one request's client for SQS. It redacts the secrets of the device's channel.
type browser struct {
	*sqsadmin.Browser
	redactor *redact.Redactor
	// queue is the name in the path, if any.
	queue string
}

// inBrowser adapts a function for [route.Form] or [route.Post]. It passes a browser for the device and the SQS
// queue in the path.
func inBrowser[In, Out any](s *Server, do func(*http.Request, browser, In) (Out, error)) func(*http.Request, In) (Out, error) {
	return func(r *http.Request, in In) (Out, error) {
		return withBrowser(r.Context(), s, chi.URLParam(r, "channel"), chi.URLParam(r, "device"), func(b browser) (Out, error) {
			b.queue = chi.URLParam(r, "name")
			return do(r, b, in)
		})
	}
}

// ofBrowser is [inBrowser] for [route.Get].
func ofBrowser[Out any](s *Server, respond func(*http.Request, browser) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (Out, error) {
		return inBrowser(s, func(r *http.Request, b browser, _ struct{}) (Out, error) { return respond(r, b) })(r, struct{}{})
	}
}

// withBrowser runs do with a browser that has a device's settings, and converts an error from SQS to a problem.
func withBrowser[Out any](ctx context.Context, s *Server, channel, device string, do func(browser) (Out, error)) (out Out, err error) {
	settings, redactor, err := s.As(ctx).Settings(channel, device)
	if err != nil {
		return out, err
	}
	browsable, ok := settings.(sqsdevice.Browsable)
	if !ok {
		return out, problem.New(http.StatusNotFound, "%s is not an SQS device", device)
	}
	b := browser{Browser: sqsadmin.BrowserFor(browsable), redactor: redactor}
	defer b.Close()
	out, err = do(b)
	for kind, status := range map[error]int{
		sqsadmin.ErrInvalid:     http.StatusBadRequest,
		sqsadmin.ErrNoQueue:     http.StatusNotFound,
		sqsadmin.ErrBusy:        http.StatusConflict,
		sqsadmin.ErrUnsupported: http.StatusNotImplemented,
		sqsadmin.ErrDenied:      http.StatusBadGateway,
		sqsadmin.ErrUnavailable: http.StatusBadGateway,
	} {
		if errors.Is(err, kind) {
			return out, problem.New(status, "%s", redactor.String(err.Error()))
		}
	}
	return out, err
}

func (b browser) redact(texts ...*string) {
	for _, text := range texts {
		*text = b.redactor.String(*text)
	}
}

func (b browser) redactQueue(q sqsadmin.QueueInfo) sqsadmin.QueueInfo {
	b.redact(&q.Name, &q.URL, &q.Error)
	if q.Details == nil {
		return q
	}
	b.redact(&q.ARN, &q.KMSKey)
	if p := q.RedrivePolicy; p != nil {
		b.redact(&p.Queue, &p.ARN)
	}
	for i := range q.DeadLetterSources {
		b.redact(&q.DeadLetterSources[i])
	}
	return q
}

func (b browser) redactMove(m sqsadmin.Move) sqsadmin.Move {
	b.redact(&m.Queue, &m.To, &m.Reason)
	return m
}

func (b browser) list(ctx context.Context, l sqsadmin.Listing) (sqsadmin.QueuePage, error) {
	page, err := b.List(ctx, l)
	page.Queues = route.Map(page.Queues, b.redactQueue)
	return page, err
}
