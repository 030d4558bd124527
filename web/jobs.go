package web

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/repository"
)

// jobParameter asks a page to show a job's progress.
const jobParameter = "job"

func (s *Server) jobRoutes() []route {
	return []route{
		page("/jobs", viewer, s.showJobs),
		page("/jobs/{id}", viewer, s.showJob),
		form("/jobs/{id}/cancel", operator, "cancel a job", s.submitCancelJob),
		get(apiRoot+"/jobs", viewer, "Lists jobs, newest first.", s.getJobs).with("state", "limit", "cursor"),
		get(apiRoot+"/jobs/{id}", viewer, "Gives a job's progress.", s.getJob),
		post(apiRoot+"/jobs/{id}/cancel", operator, "cancel a job", "Ends a job where it stands.", s.postCancelJob),
	}
}

// A jobView is a job as pages show it.
type jobView struct{ repository.Job }

func viewJob(j repository.Job) jobView { return jobView{j} }

func (j jobView) Path() string { return "/jobs/" + formatID(j.ID) }

// Title says what the job does, and nothing that a viewer may not see.
func (j jobView) Title() string {
	title := verb(j.Action) + " " + wordTotal(j.Expected.Count, j.Expected.AtLeast)
	if j.To != "" {
		title += " to " + j.To
	}
	if j.FromTop {
		title += " from the top"
	}
	if j.Next {
		title += " from the next device"
	}
	return title
}

// Tone is the state whose colour the job takes.
func (j jobView) Tone() repository.State {
	switch {
	case j.CancelledBy != nil:
		return repository.Filtered
	case j.Obstacle != "":
		return repository.Delayed
	case j.FinishedAt.IsZero():
		return repository.Queued
	}
	return repository.Processed
}

// Percent is how far the job has come. Only one that is done has reached 100.
func (j jobView) Percent() int64 {
	if j.State() == "done" {
		return 100
	}
	return min(99, 100*j.Done/max(1, j.Expected.Count))
}

// Ends is when a running job will end at its pace, or zero if that cannot be told.
func (j jobView) Ends() time.Time {
	seconds := float64(j.Expected.Count-j.Done) / j.PerSecond
	if !j.FinishedAt.IsZero() || j.PerSecond == 0 || j.Expected.AtLeast || j.Obstacle != "" || seconds < 2 || seconds > 1e9 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(seconds) * time.Second)
}

// Moving reports whether there is more to see soon.
func (j jobView) Moving() bool {
	return j.FinishedAt.IsZero() || j.Tried != nil && j.Tried.State == repository.Queued
}

type jobsPage struct {
	Running, Ended     []repository.Job
	Cursor, NextCursor string
}

func (s *Server) showJobs(w http.ResponseWriter, r *http.Request) (err error) {
	page := jobsPage{Cursor: r.URL.Query().Get("cursor")}
	if page.Ended, page.NextCursor, err = s.engine.Jobs(r.Context(), false, 0, page.Cursor); err != nil {
		return err
	}
	// A slow job stays on the first page, however many have come since.
	if page.Cursor == "" {
		if page.Running, _, err = s.engine.Jobs(r.Context(), true, 0, ""); err != nil {
			return err
		}
	}
	page.Ended = slices.DeleteFunc(page.Ended, func(j repository.Job) bool {
		return slices.ContainsFunc(page.Running, func(running repository.Job) bool { return running.ID == j.ID })
	})
	return s.render(w, r, http.StatusOK, "jobs", page)
}

func (s *Server) showJob(w http.ResponseWriter, r *http.Request) error {
	job, err := s.engine.Job(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "job", jobView{job})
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

func (s *Server) submitCancelJob(r *http.Request, _ url.Values) (next string, err error) {
	job, err := s.postCancelJob(r, struct{}{})
	return "/jobs/" + job.ID, err
}

func (s *Server) postCancelJob(r *http.Request, _ struct{}) (jobJSON, error) {
	job, err := s.engine.CancelJob(r.Context(), chi.URLParam(r, "id"), caller(r).Name)
	detail(r, "%s, with %d done", jobView{job}.Title(), job.Done)
	return jobToJSON(job), err
}

func (s *Server) getJob(r *http.Request) (jobJSON, error) {
	job, err := s.engine.Job(r.Context(), chi.URLParam(r, "id"))
	return jobToJSON(job), err
}

type jobsJSON struct {
	Jobs       []jobJSON `json:"jobs"`
	NextCursor string    `json:"next_cursor"`
}

func (s *Server) getJobs(r *http.Request) (out jobsJSON, err error) {
	query := r.URL.Query()
	state := query.Get("state")
	if state != "" && state != "running" {
		return out, invalid("the only state that jobs are listed by is running, not %.64q", state)
	}
	limit, err := parseLimit(query.Get("limit"))
	if err != nil {
		return out, err
	}
	jobs, next, err := s.engine.Jobs(r.Context(), state != "", limit, query.Get("cursor"))
	return jobsJSON{each(jobs, jobToJSON), next}, err
}

type jobJSON struct {
	ID            string            `json:"id"`
	Channel       string            `json:"channel"`
	Queue         string            `json:"queue"`
	Action        repository.Action `json:"action"`
	From          string            `json:"from,omitempty"`
	To            string            `json:"to,omitempty"`
	Filter        *filterJSON       `json:"filter,omitempty"`
	PerSecond     float64           `json:"per_second,omitempty"`
	Note          string            `json:"note,omitempty"`
	By            string            `json:"by"`
	State         string            `json:"state"`
	Done          int64             `json:"done"`
	Skipped       int64             `json:"skipped"`
	Count         int64             `json:"count"`
	AtLeast       bool              `json:"at_least"`
	WaitingReason string            `json:"waiting_reason,omitempty"`
	Tried         *summaryJSON      `json:"tried,omitempty"`
	CancelledBy   *string           `json:"cancelled_by,omitempty"`
	CreatedAt     time.Time         `json:"created_at"`
	FinishedAt    time.Time         `json:"finished_at,omitzero"`
}

func jobToJSON(j repository.Job) jobJSON {
	out := jobJSON{
		ID: formatID(j.ID), Channel: j.Channel, Queue: j.Queue, Action: j.Action, To: j.To, PerSecond: j.PerSecond, Note: j.Note, By: j.By,
		State: j.State(), Done: j.Done, Skipped: j.Skipped, Count: j.Expected.Count, AtLeast: j.Expected.AtLeast,
		WaitingReason: sentence(j.Obstacle), CancelledBy: j.CancelledBy, CreatedAt: j.CreatedAt.UTC(), FinishedAt: j.FinishedAt.UTC(),
	}
	if j.FromTop {
		out.From = "top"
	}
	if j.Next {
		out.From = "next"
	}
	if j.IDs == nil {
		out.Filter = new(filterToJSON(j.Filter))
	}
	if j.Tried != nil {
		out.Tried = new(summaryToJSON(*j.Tried))
	}
	return out
}
