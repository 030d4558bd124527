package web

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// jobParameter asks a page to show a job's progress.
const jobParameter = "job"

func (s actionServer) jobRoutes() []route.Route {
	return []route.Route{
		route.Page("/jobs", auth.Viewer, s.showJobs),
		route.Page("/jobs/{id}", auth.Viewer, s.showJob),
		route.Form("/jobs/{id}/cancel", auth.Operator, "cancel a job", s.submitCancelJob),
		route.Get(route.APIRoot+"/jobs", auth.Viewer, "Lists jobs, newest first.", s.getJobs).WithQuery("state", "limit", "cursor"),
		route.Get(route.APIRoot+"/jobs/{id}", auth.Viewer,
			"Gives a job's progress. The state is running, done or cancelled, and skipped counts messages that the action could not "+
				"apply to. results says what has become of the messages that a requeue, a copy or a move has queued. "+
				"A job is deleted a week after it ends.",
			s.getJob),
		route.Post(route.APIRoot+"/jobs/{id}/cancel", auth.Operator, "cancel a job", "Cancels a job. What it has done stays done.",
			s.postCancelJob),
	}
}

// A jobView is a job as pages show it.
type jobView struct{ record.Job }

func viewJob(j record.Job) jobView { return jobView{j} }

func (j jobView) Path() string { return "/jobs/" + formatID(j.ID) }

// Title says what the job does. It contains nothing that a viewer may not see.
func (j jobView) Title() string {
	title := actionVerb(j.Action) + " " + formatTotal(j.Expected.Count, j.Expected.AtLeast)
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

// Percent is the job's progress. It is 100 only when the job is done.
func (j jobView) Percent() int64 {
	if j.State() == "done" {
		return 100
	}
	return min(99, 100*j.Done/max(1, j.Expected.Count))
}

// Ends estimates when a job with a rate limit will end. It is zero if there is no estimate.
func (j jobView) Ends() time.Time {
	seconds := float64(j.Expected.Count-j.Done) / j.PerSecond
	predictable := j.FinishedAt.IsZero() && j.PerSecond != 0 && !j.Expected.AtLeast && j.Obstacle == ""
	if !predictable || seconds < 2 || seconds > 1e9 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(seconds) * time.Second)
}

// Active reports whether the job, or a message that it has queued, is still changing.
func (j jobView) Active() bool {
	return j.FinishedAt.IsZero() || j.Results.Waiting() > 0 || (j.Tried != nil && j.Tried.State == record.Queued)
}

type jobsPage struct {
	Running, Ended     []record.Job
	Cursor, NextCursor string
}

func (s actionServer) showJobs(w http.ResponseWriter, r *http.Request) (err error) {
	page := jobsPage{Cursor: r.URL.Query().Get("cursor")}
	if page.Ended, page.NextCursor, err = s.as(r.Context()).Jobs(r.Context(), false, 0, page.Cursor); err != nil {
		return err
	}
	// A slow job stays on the first page, however many have come since.
	if page.Cursor == "" {
		if page.Running, _, err = s.as(r.Context()).Jobs(r.Context(), true, 0, ""); err != nil {
			return err
		}
	}
	page.Ended = slices.DeleteFunc(page.Ended, func(j record.Job) bool {
		return slices.ContainsFunc(page.Running, func(running record.Job) bool { return running.ID == j.ID })
	})
	return s.render(w, r, http.StatusOK, "jobs", page)
}

func (s actionServer) showJob(w http.ResponseWriter, r *http.Request) error {
	job, err := s.as(r.Context()).Job(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "job", jobView{job})
}

// followedJob returns the job that the page's address names, or nil.
func (s *Server) followedJob(r *http.Request) (*record.Job, error) {
	id := r.URL.Query().Get(jobParameter)
	if id == "" {
		return nil, nil
	}
	job, err := s.as(r.Context()).Job(r.Context(), id)
	return &job, err
}

func (s actionServer) submitCancelJob(r *http.Request, _ url.Values) (next string, err error) {
	job, err := s.postCancelJob(r, struct{}{})
	return "/jobs/" + job.ID, err
}

func (s actionServer) postCancelJob(r *http.Request, _ struct{}) (apitype.Job, error) {
	job, err := s.as(r.Context()).CancelJob(r.Context(), chi.URLParam(r, "id"), auth.CallerOf(r).Name)
	route.SetAuditDetail(r, "%s, with %d done", jobView{job}.Title(), job.Done)
	return jobToJSON(job), err
}

func (s actionServer) getJob(r *http.Request) (apitype.Job, error) {
	job, err := s.as(r.Context()).Job(r.Context(), chi.URLParam(r, "id"))
	return jobToJSON(job), err
}

type jobsJSON struct {
	Jobs       []apitype.Job `json:"jobs"`
	NextCursor string        `json:"next_cursor"`
}

func (s actionServer) getJobs(r *http.Request) (out jobsJSON, err error) {
	query := r.URL.Query()
	state := query.Get("state")
	if state != "" && state != "running" {
		return out, problem.Invalid("jobs can only be filtered by the state running, not %.64q", state)
	}
	limit, err := route.ParseLimit(query.Get("limit"))
	if err != nil {
		return out, err
	}
	jobs, next, err := s.as(r.Context()).Jobs(r.Context(), state != "", limit, query.Get("cursor"))
	return jobsJSON{route.Map(jobs, jobToJSON), next}, err
}

func jobToJSON(j record.Job) apitype.Job {
	out := apitype.Job{
		ID: formatID(j.ID), Channel: j.Channel, Queue: j.Queue, Action: j.Action, To: j.To, PerSecond: j.PerSecond, Note: j.Note, By: j.By,
		State: j.State(), Done: j.Done, Skipped: j.Skipped, Count: j.Expected.Count, AtLeast: j.Expected.AtLeast,
		WaitingReason: humanize.Sentence(j.Obstacle), CancelledBy: j.CancelledBy, CreatedAt: j.CreatedAt.UTC(), FinishedAt: j.FinishedAt.UTC(),
		Results: jobResultsToJSON(j.Results),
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
