package web

import (
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// jobParameter asks a page to show a job's progress.
const jobParameter = "job"

func (s *Server) actionRoutes() []route {
	return []route{
		form(queuePattern+"/actions", operator, "act on messages", inQueue(s, submitAction)),
		post(apiQueue+"/actions", operator, "act on messages", "Starts a job that acts on messages.", inQueue(s, postAction)),
		get(apiRoot+"/jobs/{id}", viewer, "Gives a job's progress.", s.getJob),
	}
}

type orderJSON struct {
	Action repository.Action `json:"action"`
	From   string            `json:"from"`
	Note   string            `json:"note"`
	IDs    []string          `json:"ids"`
	Filter *filterJSON       `json:"filter"`
}

// An orderedJSON is a job that has just been stored.
type orderedJSON struct{ jobJSON }

func (j orderedJSON) location() (int, string) { return http.StatusAccepted, apiRoot + "/jobs/" + j.ID }

func postAction(r *http.Request, q *engine.Queue, request orderJSON) (out orderedJSON, err error) {
	order := engine.Order{Action: request.Action, IDs: request.IDs, By: caller(r).Name, Note: request.Note, Token: r.Header.Get(idempotencyHeader)}
	if order.FromTop, err = parseFrom(request.Action, request.From); err != nil {
		return out, err
	}
	if f := request.Filter; f != nil {
		// Beside a filter, an empty selection would otherwise become all that match.
		if request.IDs != nil {
			return out, invalid("pick the messages with either ids or a filter, not both")
		}
		order.Filter = new(f.filter())
	}
	job, err := q.Act(r.Context(), order)
	return orderedJSON{jobToJSON(job)}, err
}

func (s *Server) getJob(r *http.Request) (jobJSON, error) {
	job, err := s.engine.Job(r.Context(), chi.URLParam(r, "id"))
	return jobToJSON(job), err
}

// submitAction acts on the message that the form names, or on all in its state.
func submitAction(r *http.Request, q *engine.Queue, form url.Values) (next string, err error) {
	order := engine.Order{Action: repository.Action(form.Get("action")), By: caller(r).Name, Note: form.Get("note"), Token: form.Get("token")}
	if order.Token == "" {
		return "", invalid("the form has no token; load its page again")
	}
	if order.FromTop, err = parseFrom(order.Action, form.Get("from")); err != nil {
		return "", err
	}
	query := url.Values{}
	if form.Has("id") {
		order.IDs, next = []string{form.Get("id")}, "/messages/"+form.Get("id")
	} else {
		order.Filter, next = &repository.Filter{State: repository.State(form.Get("state"))}, queuePath(q.Channel, q.Name)
		query.Set("state", form.Get("state"))
	}
	job, err := q.Act(r.Context(), order)
	query.Set(jobParameter, formatID(job.ID))
	return next + "?" + query.Encode(), err
}

// followedJob returns the job that the page's address names, or nil.
func (s *Server) followedJob(r *http.Request) (*repository.Job, error) {
	id := r.URL.Query().Get(jobParameter)
	if id == "" {
		return nil, nil
	}
	job, err := s.engine.Job(r.Context(), id)
	return &job, err
}

type jobJSON struct {
	ID         string            `json:"id"`
	Channel    string            `json:"channel"`
	Queue      string            `json:"queue"`
	Action     repository.Action `json:"action"`
	By         string            `json:"by"`
	State      string            `json:"state"`
	Done       int64             `json:"done"`
	Skipped    int64             `json:"skipped"`
	CreatedAt  time.Time         `json:"created_at"`
	FinishedAt time.Time         `json:"finished_at,omitzero"`
}

func jobToJSON(j repository.Job) jobJSON {
	out := jobJSON{
		ID: formatID(j.ID), Channel: j.Channel, Queue: j.Queue, Action: j.Action, By: j.By, State: "done",
		Done: j.Done, Skipped: j.Skipped, CreatedAt: j.CreatedAt.UTC(), FinishedAt: j.FinishedAt.UTC(),
	}
	if j.FinishedAt.IsZero() {
		out.State = "running"
	}
	return out
}
