package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/units"
)

// sqsRoutes reach SQS as one of a channel's devices does. None takes an
// endpoint, a queue's URL or credentials from its caller.
func (s *Server) sqsRoutes() []route {
	const queues = apiRoot + channelPattern + "/devices/{device}/sqs/queues"
	return []route{
		page("/sqs", viewer, s.showSQS),
		page(sqsQueuePattern, viewer, s.showSQSQueue),
		form(sqsQueuePattern+"/redrive", operator, "redrive dead letters", inSQS(s, submitRedrive)),
		get(queues, viewer, "Lists SQS queues.", ofSQS(s, getSQSQueues)).with("prefix", "limit", "cursor"),
		get(queues+"/{name}", viewer, "Gives an SQS queue's depth and settings.", ofSQS(s, getSQSQueue)),
		post(queues+"/{name}/messages", operator, "send to SQS", "Sends a message to an SQS queue.", inSQS(s, postSQSMessage)),
		get(queues+"/{name}/redrives", viewer, "Lists a dead-letter queue's redrives.", ofSQS(s, getSQSRedrives)),
		post(queues+"/{name}/redrives", operator, "redrive dead letters", "Moves dead letters back.", inSQS(s, postSQSRedrive)),
	}
}

// A browsing is one request's way to SQS.
type browsing struct {
	*sqs.Browser
	redactor *redact.Redactor
	// queue is the name in the path, if any.
	queue string
}

// inSQS adapts a function on the device and the SQS queue that the path names, for [form] or [post].
func inSQS[In, Out any](s *Server, do func(*http.Request, browsing, In) (Out, error)) func(*http.Request, In) (Out, error) {
	return func(r *http.Request, in In) (Out, error) {
		return throughDevice(s, chi.URLParam(r, "channel"), chi.URLParam(r, "device"), func(b browsing) (Out, error) {
			b.queue = chi.URLParam(r, "name")
			return do(r, b, in)
		})
	}
}

// ofSQS is [inSQS] for [get].
func ofSQS[Out any](s *Server, answer func(*http.Request, browsing) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (Out, error) {
		return inSQS(s, func(r *http.Request, b browsing, _ struct{}) (Out, error) { return answer(r, b) })(r, struct{}{})
	}
}

// throughDevice runs do with a device's settings, and makes a problem of what SQS says.
func throughDevice[Out any](s *Server, channel, device string, do func(browsing) (Out, error)) (out Out, err error) {
	settings, redactor, err := s.engine.Settings(channel, device)
	if err != nil {
		return out, err
	}
	browsable, ok := settings.(sqs.Browsable)
	if !ok {
		return out, refuse(http.StatusNotFound, "%s is not an SQS device", device)
	}
	b := browsing{Browser: browsable.Browser(), redactor: redactor}
	defer b.Close()
	out, err = do(b)
	for kind, status := range map[error]int{
		sqs.ErrInvalid:     http.StatusBadRequest,
		sqs.ErrNoQueue:     http.StatusNotFound,
		sqs.ErrBusy:        http.StatusConflict,
		sqs.ErrUnsupported: http.StatusNotImplemented,
		sqs.ErrDenied:      http.StatusBadGateway,
		sqs.ErrUnavailable: http.StatusBadGateway,
	} {
		if errors.Is(err, kind) {
			return out, refuse(status, "%s", redactor.String(err.Error()))
		}
	}
	return out, err
}

func (b browsing) hide(texts ...*string) {
	for _, text := range texts {
		*text = b.redactor.String(*text)
	}
}

func (b browsing) hideInQueue(q sqs.QueueInfo) sqs.QueueInfo {
	b.hide(&q.Name, &q.URL, &q.Error)
	if q.Details == nil {
		return q
	}
	b.hide(&q.ARN, &q.KMSKey)
	if p := q.RedrivePolicy; p != nil {
		b.hide(&p.Queue, &p.ARN)
	}
	for i := range q.DeadLetterSources {
		b.hide(&q.DeadLetterSources[i])
	}
	return q
}

func (b browsing) hideInMove(m sqs.Move) sqs.Move {
	b.hide(&m.Queue, &m.To, &m.Reason)
	return m
}

func (b browsing) list(ctx context.Context, l sqs.Listing) (sqs.QueuePage, error) {
	page, err := b.List(ctx, l)
	page.Queues = each(page.Queues, b.hideInQueue)
	return page, err
}

func getSQSQueues(r *http.Request, b browsing) (sqs.QueuePage, error) {
	query := r.URL.Query()
	limit, err := parseLimit(query.Get("limit"))
	if err != nil {
		return sqs.QueuePage{}, err
	}
	return b.list(r.Context(), sqs.Listing{Prefix: query.Get("prefix"), Cursor: query.Get("cursor"), Limit: limit})
}

func getSQSQueue(r *http.Request, b browsing) (sqs.QueueInfo, error) {
	q, err := b.Show(r.Context(), b.queue)
	return b.hideInQueue(q), err
}

type sqsDraftJSON struct {
	Body       string                  `json:"body"`
	Attributes map[string]sqsAttribute `json:"attributes"`
	GroupID    string                  `json:"group_id"`
	DedupID    string                  `json:"dedup_id"`
	Delay      string                  `json:"delay"`
}

// An sqsAttribute is a JSON string or number. Any other value leaves it without one.
type sqsAttribute struct{ value *devices.Value }

func (sqsAttribute) schema() object { return object{"type": []string{"string", "number"}} }

func (a *sqsAttribute) UnmarshalJSON(raw []byte) error {
	var text string
	switch {
	case raw[0] == '"' && json.Unmarshal(raw, &text) == nil:
		a.value = new(devices.Text(text))
	case json.Unmarshal(raw, new(json.Number)) == nil && string(raw) != "null":
		a.value = new(devices.Number(string(raw)))
	}
	return nil
}

type sqsSentJSON struct{ sqs.Sent }

// location has no path, since SQS gives a message no address.
func (sqsSentJSON) location() (int, string) { return http.StatusCreated, "" }

func postSQSMessage(r *http.Request, b browsing, in sqsDraftJSON) (sent sqsSentJSON, err error) {
	draft := sqs.Draft{Body: in.Body, GroupID: in.GroupID, DedupID: in.DedupID, Attributes: devices.Metadata{}}
	if in.Delay != "" {
		if draft.Delay, err = units.ParseDuration(in.Delay); err != nil {
			return sent, invalid(`"delay": %v`, err)
		}
	}
	for name, attribute := range in.Attributes {
		if attribute.value == nil {
			return sent, invalid("the attribute %.64q is neither a string nor a number", name)
		}
		draft.Attributes[name] = *attribute.value
	}
	sent.Sent, err = b.Send(r.Context(), b.queue, draft)
	detail(r, "SQS message %s", sent.MessageID)
	return sent, err
}

type redriveListJSON struct {
	Redrives []sqs.Move `json:"redrives"`
}

func getSQSRedrives(r *http.Request, b browsing) (redriveListJSON, error) {
	moves, err := b.Redrives(r.Context(), b.queue)
	return redriveListJSON{each(moves, b.hideInMove)}, err
}

type startedRedriveJSON struct {
	sqs.Move
	// list is the path at which it can be followed.
	list string
}

func (started startedRedriveJSON) location() (int, string) { return http.StatusAccepted, started.list }

func postSQSRedrive(r *http.Request, b browsing, in sqs.Redrive) (startedRedriveJSON, error) {
	move, err := b.Redrive(r.Context(), b.queue, in)
	detail(r, "to %s", cmp.Or(b.redactor.String(in.To), "where they came from"))
	return startedRedriveJSON{b.hideInMove(move), r.URL.EscapedPath()}, err
}
