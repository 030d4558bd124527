package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// actionServer serves bulk actions, jobs and commands about one message.
type actionServer struct{ *Server }

func (s actionServer) actionRoutes() []route.Route {
	return []route.Route{
		route.Page(queuePattern+"/errors", auth.Viewer, s.showErrors),
		route.Get(apiQueue+"/errors", auth.Viewer,
			"Groups a queue's newest 20,000 errors by device and cause, and gives the 100 largest groups. "+
				"A cause is the start of the reason, with # for mail addresses and most words with digits. "+
				"unlisted counts the other errors, and next_cursor leads to older ones.",
			ofQueue(s.Server, getErrors)).
			WithQuery("cursor"),
		route.Page(queuePattern+"/actions", auth.Operator, s.showConfirmation),
		route.Form(queuePattern+"/actions", auth.Operator, "act on messages", inQueue(s.Server, submitAction)),
		route.Post(apiQueue+"/actions", auth.Operator, "act on messages",
			"Starts a job that requeues, shelves, purges, copies or moves messages. "+
				"It takes up to 10,000 ids, or a filter that has a state (optional for a move). "+
				"A repeated Idempotency-Key header gives the first job, or 400 for a different action.",
			inQueue(s.Server, postAction)),
		route.Post(apiQueue+"/actions/dry-run", auth.Operator, "",
			"Checks an action and counts its messages for at most 2 seconds, and changes nothing. "+
				"at_least marks an incomplete count, and erases a shelve that would erase bodies. "+
				"Pass as_of to the action to leave out messages settled since.",
			inQueue(s.Server, postDryRun)),
	}
}

func bulkActionFromJSON(r *http.Request, j apitype.BulkAction) (action operate.BulkAction, err error) {
	action = operate.BulkAction{
		Action: j.Action, To: j.To, IDs: j.IDs, Limit: int64(j.Limit), PerSecond: j.PerSecond, Preview: operate.Preview{AsOf: j.AsOf},
		By: auth.CallerOf(r).Name, Note: j.Note, Token: r.Header.Get(idempotencyHeader),
	}
	if j.Filter != nil {
		// Otherwise an empty list of ids would select everything that the filter matches.
		if j.IDs != nil {
			return action, problem.Invalid("pick the messages with either ids or a filter, not both")
		}
		action.Filter = new(filterFromJSON(*j.Filter))
	}
	err = setFrom(&action, j.From)
	return action, err
}

// setFrom reads where a requeue or a move starts.
func setFrom(action *operate.BulkAction, from string) error {
	switch {
	case from != "" && from != "failed" && from != "next" && from != "top":
		return problem.Invalid(`"from" is failed, next or top, not %.64q`, from)
	case from != "" && action.Action != record.Requeue && action.Action != record.Move:
		return problem.Invalid(`only a requeue or a move takes "from"`)
	}
	action.FromTop = from == "top"
	action.Next = from == "next"
	return nil
}

// A startedJobJSON is a job that has just been stored.
type startedJobJSON struct{ apitype.Job }

func (j startedJobJSON) Location() (int, string) {
	return http.StatusAccepted, route.APIRoot + "/jobs/" + j.ID
}

func postAction(r *http.Request, q *operate.Queue, request apitype.BulkAction) (out startedJobJSON, err error) {
	action, err := bulkActionFromJSON(r, request)
	if err != nil {
		return out, err
	}
	job, err := startJob(r, q, action)
	return startedJobJSON{jobToJSON(job)}, err
}

func startJob(r *http.Request, q *operate.Queue, action operate.BulkAction) (record.Job, error) {
	job, err := q.Act(r.Context(), action)
	if err == nil {
		route.SetAuditDetail(r, "job %d: %s", job.ID, jobView{job}.Title())
	}
	return job, err
}

func postDryRun(r *http.Request, q *operate.Queue, request apitype.BulkAction) (out apitype.DryRun, err error) {
	action, err := bulkActionFromJSON(r, request)
	if err != nil {
		return out, err
	}
	p, err := q.DryRun(r.Context(), action)
	erases := action.Action == record.Shelve && q.ShelvingErases()
	return apitype.DryRun{Count: p.Count, AtLeast: p.AtLeast, AsOf: p.AsOf.UTC(), Unsearched: p.Unsearched, Erases: erases}, err
}

// parseSelection reads an action and the messages that it applies to. They are given by "id" or else by "filter",
// which is the query string of a list.
func parseSelection(form url.Values) (action operate.BulkAction, err error) {
	action.Action = record.Action(form.Get("action"))
	action.IDs = form["id"]
	if err := setFrom(&action, form.Get("from")); err != nil {
		return action, err
	}
	if action.IDs != nil || !form.Has("filter") {
		return action, nil
	}
	if err := checkQuery(form.Get("filter"), filterParameters()); err != nil {
		return action, err
	}
	query, _ := url.ParseQuery(form.Get("filter")) // checkQuery has read it
	filter, err := parseFilter(query)
	action.Filter = &filter
	return action, err
}

// parseBulkAction reads a form that starts a job. Only the form of the confirmation page has "as_of".
func parseBulkAction(form url.Values) (action operate.BulkAction, err error) {
	if action, err = parseSelection(form); err != nil {
		return action, err
	}
	action.To = form.Get("to")
	action.Note = form.Get("note")
	action.Token = form.Get("token")
	if action.Token == "" {
		return action, problem.Invalid("the form has no token; load its page again")
	}
	if rate := strings.TrimSpace(form.Get("per_second")); rate != "" {
		if action.PerSecond, err = strconv.ParseFloat(rate, 64); err != nil {
			return action, problem.Invalid("the rate is a number of messages a second, not %.64q", rate)
		}
	}
	limit, badLimit := route.ParseLimit(form.Get("limit"))
	asOf, badTime := parseTime("as_of", form.Get("as_of"))
	action.Count, _ = strconv.ParseInt(form.Get("count"), 10, 64) // without one, the engine counts
	action.Limit = int64(limit)
	action.AsOf = asOf
	action.AtLeast = form.Has("at_least")
	return action, cmp.Or(badLimit, badTime)
}

// submitAction starts a job, and returns the page that best shows its progress.
func submitAction(r *http.Request, q *operate.Queue, form url.Values) (next string, err error) {
	action, err := parseBulkAction(form)
	if err != nil {
		return "", err
	}
	action.By = auth.CallerOf(r).Name
	job, err := startJob(r, q, action)
	if err != nil {
		return "", err
	}
	follow := "?" + jobParameter + "=" + formatID(job.ID)
	switch {
	case action.Limit == 1:
		return queuePath(q.Channel, q.Name) + "/errors" + follow, nil
	case len(job.IDs) == 1 && action.AsOf.IsZero() && action.Action != record.Purge:
		return "/messages/" + formatID(job.IDs[0]) + follow, nil
	}
	return jobView{job}.Path(), nil
}

func actionVerb(action record.Action) string {
	return strings.TrimSuffix(humanize.Sentence(string(action)), ".")
}

func formatTotal(count int64, atLeast bool) string {
	if atLeast {
		return "at least " + humanize.Count(count, "message")
	}
	return humanize.Count(count, "message")
}
