package web

import (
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
		raw(http.MethodGet, queues, viewer, "Lists SQS queues.", s.browse(getSQSQueues)).with("prefix", "limit", "cursor"),
		raw(http.MethodGet, queues+"/{name}", viewer, "Gives an SQS queue's depth and settings.", s.browse(getSQSQueue)),
		raw(http.MethodPost, queues+"/{name}/messages", operator, "Sends a message to an SQS queue.", s.browse(postSQSMessage)).audited("send to SQS"),
		raw(http.MethodGet, queues+"/{name}/redrives", viewer, "Lists a dead-letter queue's redrives.", s.browse(getSQSRedrives)),
		raw(http.MethodPost, queues+"/{name}/redrives", operator, "Moves dead letters back.", s.browse(postSQSRedrive)).audited("redrive dead letters"),
	}
}

// A browsing is one request's way to SQS.
type browsing struct {
	*sqs.Browser
	redactor *redact.Redactor
	// queue is the name in the path, if any.
	queue string
}

// browse runs h with the settings of the device that the path names.
func (s *Server) browse(h func(http.ResponseWriter, *http.Request, browsing) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		device := chi.URLParam(r, "device")
		settings, redactor, err := s.engine.Settings(chi.URLParam(r, "channel"), device)
		if err != nil {
			return err
		}
		browsable, ok := settings.(sqs.Browsable)
		if !ok {
			return refuse(http.StatusNotFound, "%s is not an SQS device", device)
		}
		b := browsing{browsable.Browser(), redactor, chi.URLParam(r, "name")}
		defer b.Close()
		err = h(w, r, b)
		for kind, status := range map[error]int{
			sqs.ErrInvalid:     http.StatusBadRequest,
			sqs.ErrNoQueue:     http.StatusNotFound,
			sqs.ErrBusy:        http.StatusConflict,
			sqs.ErrUnsupported: http.StatusNotImplemented,
			sqs.ErrDenied:      http.StatusBadGateway,
			sqs.ErrUnavailable: http.StatusBadGateway,
		} {
			if errors.Is(err, kind) {
				return refuse(status, "%s", redactor.String(err.Error()))
			}
		}
		return err
	}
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

func getSQSQueues(w http.ResponseWriter, r *http.Request, b browsing) error {
	query := r.URL.Query()
	limit, err := parseLimit(query.Get("limit"))
	if err != nil {
		return err
	}
	page, err := b.List(r.Context(), sqs.Listing{Prefix: query.Get("prefix"), Cursor: query.Get("cursor"), Limit: limit})
	if err != nil {
		return err
	}
	page.Queues = each(page.Queues, b.hideInQueue)
	return writeJSON(w, http.StatusOK, page)
}

func getSQSQueue(w http.ResponseWriter, r *http.Request, b browsing) error {
	q, err := b.Show(r.Context(), b.queue)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, b.hideInQueue(q))
}

func postSQSMessage(w http.ResponseWriter, r *http.Request, b browsing) error {
	var request struct {
		Body       string                     `json:"body"`
		Attributes map[string]json.RawMessage `json:"attributes"`
		GroupID    string                     `json:"group_id"`
		DedupID    string                     `json:"dedup_id"`
		Delay      string                     `json:"delay"`
	}
	err := readJSON(w, r, &request)
	if err != nil {
		return err
	}
	draft := sqs.Draft{Body: request.Body, GroupID: request.GroupID, DedupID: request.DedupID, Attributes: devices.Metadata{}}
	if request.Delay != "" {
		if draft.Delay, err = units.ParseDuration(request.Delay); err != nil {
			return invalid(`"delay": %v`, err)
		}
	}
	for name, raw := range request.Attributes {
		var text string
		switch {
		case raw[0] == '"' && json.Unmarshal(raw, &text) == nil:
			draft.Attributes[name] = devices.Text(text)
		case json.Unmarshal(raw, new(json.Number)) == nil && string(raw) != "null":
			draft.Attributes[name] = devices.Number(string(raw))
		default:
			return invalid("the attribute %.64q is neither a string nor a number", name)
		}
	}
	sent, err := b.Send(r.Context(), b.queue, draft)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, sent)
}

func getSQSRedrives(w http.ResponseWriter, r *http.Request, b browsing) error {
	moves, err := b.Redrives(r.Context(), b.queue)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, object{"redrives": each(moves, b.hideInMove)})
}

func postSQSRedrive(w http.ResponseWriter, r *http.Request, b browsing) error {
	var request sqs.Redrive
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	move, err := b.Redrive(r.Context(), b.queue, request)
	if err != nil {
		return err
	}
	w.Header().Set("Location", r.URL.EscapedPath())
	return writeJSON(w, http.StatusAccepted, b.hideInMove(move))
}
