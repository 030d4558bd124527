package web

import (
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// jobParameter asks a page to show a job's progress.
const jobParameter = "job"

// A submission does what a form asks of a queue, and returns the page to show next.
type submission func(r *http.Request, q *engine.Queue, form url.Values) (next string, err error)

func (s *Server) form(submit submission) http.HandlerFunc {
	return s.handle(func(w http.ResponseWriter, r *http.Request) error {
		q, err := s.queue(r)
		if err != nil {
			return err
		}
		form, err := readForm(w, r)
		if err != nil {
			return err
		}
		next, err := submit(r, q, form)
		if err != nil {
			return err
		}
		return redirect(w, next)
	})
}

func submitPause(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return localPath(form.Get("next")), q.Pause(r.Context(), caller(r), form.Get("reason"))
}

func submitResume(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return localPath(form.Get("next")), q.Resume(r.Context())
}

func submitPauseKey(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return localPath(form.Get("next")), q.PauseKey(r.Context(), form.Get("key"), caller(r), form.Get("reason"))
}

// submitResumeKey takes the key from the address, since a browser rewrites the line ends in a form's values.
func submitResumeKey(r *http.Request, q *engine.Queue, form url.Values) (string, error) {
	return localPath(form.Get("next")), q.ResumeKey(r.Context(), r.URL.Query().Get("key"))
}

// submitAction acts on the message that the form names, or on all in its state.
func submitAction(r *http.Request, q *engine.Queue, form url.Values) (next string, err error) {
	order := engine.Order{Action: repository.Action(form.Get("action")), By: caller(r), Note: form.Get("note"), Token: form.Get("token")}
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
