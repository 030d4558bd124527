package sqs

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	sqsdevice "github.com/sluice-engine/sluice/devices/sqs"
	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

func getQueues(r *http.Request, b browser) (sqsadmin.QueuePage, error) {
	query := r.URL.Query()
	limit, err := route.ParseLimit(query.Get("limit"))
	if err != nil {
		return sqsadmin.QueuePage{}, err
	}
	return b.list(r.Context(), sqsadmin.Listing{Prefix: query.Get("prefix"), Cursor: query.Get("cursor"), Limit: limit})
}

func getQueue(r *http.Request, b browser) (sqsadmin.QueueInfo, error) {
	q, err := b.Show(r.Context(), b.queue)
	return b.redactQueue(q), err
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

func (sqsAttribute) OpenAPISchema() map[string]any {
	return map[string]any{"type": []string{"string", "number"}}
}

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

type sqsSentJSON struct{ sqsadmin.Sent }

// Location returns no path, because a message in SQS has no address.
func (sqsSentJSON) Location() (int, string) { return http.StatusCreated, "" }

func postMessage(r *http.Request, b browser, in sqsDraftJSON) (sent sqsSentJSON, err error) {
	draft := sqsdevice.Draft{Body: in.Body, GroupID: in.GroupID, DedupID: in.DedupID, Attributes: devices.Metadata{}}
	if in.Delay != "" {
		if draft.Delay, err = units.ParseDuration(in.Delay); err != nil {
			return sent, problem.Invalid(`"delay": %v`, err)
		}
	}
	for name, attribute := range in.Attributes {
		if attribute.value == nil {
			return sent, problem.Invalid("the attribute %.64q is neither a string nor a number", name)
		}
		draft.Attributes[name] = *attribute.value
	}
	sent.Sent, err = b.Send(r.Context(), b.queue, draft)
	if err == nil {
		// The audit log finds an SQS message by exactly this text.
		route.SetAuditDetail(r, "SQS message %s", sent.MessageID)
	}
	return sent, err
}

type redriveListJSON struct {
	Redrives []sqsadmin.Move `json:"redrives"`
}

func getRedrives(r *http.Request, b browser) (redriveListJSON, error) {
	moves, err := b.Redrives(r.Context(), b.queue)
	return redriveListJSON{route.Map(moves, b.redactMove)}, err
}

type startedRedriveJSON struct {
	sqsadmin.Move
	// list is the path that shows the redrive's progress.
	list string
}

func (started startedRedriveJSON) Location() (int, string) { return http.StatusAccepted, started.list }

func postRedrive(r *http.Request, b browser, in sqsadmin.Redrive) (startedRedriveJSON, error) {
	move, err := b.Redrive(r.Context(), b.queue, in)
	route.SetAuditDetail(r, "to %s", cmp.Or(b.redactor.String(in.To), "where they came from"))
	return startedRedriveJSON{b.redactMove(move), r.URL.EscapedPath()}, err
}
