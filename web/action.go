package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

func (s *Server) actionRoutes() []route {
	return []route{
		page(queuePattern+"/errors", viewer, s.showErrors),
		get(apiQueue+"/errors", viewer, "Groups a queue's newest errors by device and cause.", ofQueue(s, getErrors)).with("cursor"),
		page(queuePattern+"/actions", operator, s.showConfirmation),
		form(queuePattern+"/actions", operator, "act on messages", inQueue(s, submitAction)),
		post(apiQueue+"/actions", operator, "act on messages", "Starts a job that acts on messages.", inQueue(s, postAction)),
		post(apiQueue+"/actions/dry-run", operator, "", "Checks an action and counts its messages, and changes nothing.", inQueue(s, postDryRun)),
	}
}

type orderJSON struct {
	Action    repository.Action `json:"action"`
	From      string            `json:"from"`
	To        string            `json:"to"`
	Note      string            `json:"note"`
	IDs       []string          `json:"ids"`
	Filter    *filterJSON       `json:"filter"`
	Limit     int               `json:"limit"`
	PerSecond float64           `json:"per_second"`
	AsOf      time.Time         `json:"as_of"`
}

func (j orderJSON) order(r *http.Request) (o engine.Order, err error) {
	o = engine.Order{
		Action: j.Action, To: j.To, IDs: j.IDs, Limit: int64(j.Limit), PerSecond: j.PerSecond, Preview: engine.Preview{AsOf: j.AsOf},
		By: caller(r).Name, Note: j.Note, Token: r.Header.Get(idempotencyHeader),
	}
	if j.Filter != nil {
		// Beside a filter, an empty selection would otherwise become all that match.
		if j.IDs != nil {
			return o, invalid("pick the messages with either ids or a filter, not both")
		}
		o.Filter = new(j.Filter.filter())
	}
	err = setFrom(&o, j.From)
	return o, err
}

// setFrom reads where a requeue or a move starts.
func setFrom(o *engine.Order, from string) error {
	switch {
	case from != "" && from != "failed" && from != "next" && from != "top":
		return invalid(`"from" is failed, next or top, not %.64q`, from)
	case from != "" && o.Action != repository.Requeue && o.Action != repository.Move:
		return invalid(`only a requeue or a move takes "from"`)
	}
	o.FromTop, o.Next = from == "top", from == "next"
	return nil
}

// An orderedJSON is a job that has just been stored.
type orderedJSON struct{ jobJSON }

func (j orderedJSON) location() (int, string) { return http.StatusAccepted, apiRoot + "/jobs/" + j.ID }

func postAction(r *http.Request, q *engine.Queue, request orderJSON) (out orderedJSON, err error) {
	order, err := request.order(r)
	if err != nil {
		return out, err
	}
	job, err := act(r, q, order)
	return orderedJSON{jobToJSON(job)}, err
}

func act(r *http.Request, q *engine.Queue, order engine.Order) (repository.Job, error) {
	job, err := q.Act(r.Context(), order)
	if err == nil {
		detail(r, "job %d: %s", job.ID, jobView{job}.Title())
	}
	return job, err
}

type dryRunJSON struct {
	Count   int64     `json:"count"`
	AtLeast bool      `json:"at_least"`
	AsOf    time.Time `json:"as_of"`
	// Unsearched counts the restricted messages that a filter on bodies left out.
	Unsearched int64 `json:"unsearched,omitempty"`
	// Erases says that the action is final, since it erases the bodies.
	Erases bool `json:"erases,omitempty"`
}

func postDryRun(r *http.Request, q *engine.Queue, request orderJSON) (out dryRunJSON, err error) {
	order, err := request.order(r)
	if err != nil {
		return out, err
	}
	p, err := q.DryRun(r.Context(), order)
	erases := order.Action == repository.Shelve && q.ShelvingErases()
	return dryRunJSON{p.Count, p.AtLeast, p.AsOf.UTC(), p.Unsearched, erases}, err
}

// parsePick reads an action and its messages: those named, or else all that fit "filter", which is a list's query string.
func parsePick(form url.Values) (o engine.Order, err error) {
	o.Action, o.IDs = repository.Action(form.Get("action")), form["id"]
	if err := setFrom(&o, form.Get("from")); err != nil {
		return o, err
	}
	if o.IDs != nil || !form.Has("filter") {
		return o, nil
	}
	if err := checkQuery(form.Get("filter"), filterParameters()); err != nil {
		return o, err
	}
	query, _ := url.ParseQuery(form.Get("filter")) // checkQuery has read it
	filter, err := parseFilter(query)
	o.Filter = &filter
	return o, err
}

// parseOrder reads a form that acts. Only the confirmation page's has "as_of".
func parseOrder(form url.Values) (o engine.Order, err error) {
	if o, err = parsePick(form); err != nil {
		return o, err
	}
	if o.To, o.Note, o.Token = form.Get("to"), form.Get("note"), form.Get("token"); o.Token == "" {
		return o, invalid("the form has no token; load its page again")
	}
	if pace := strings.TrimSpace(form.Get("per_second")); pace != "" {
		if o.PerSecond, err = strconv.ParseFloat(pace, 64); err != nil {
			return o, invalid("the pace is a number of messages a second, not %.64q", pace)
		}
	}
	limit, badLimit := parseLimit(form.Get("limit"))
	asOf, badTime := parseMoment("as_of", form.Get("as_of"))
	o.Count, _ = strconv.ParseInt(form.Get("count"), 10, 64) // without one, the engine counts
	o.Limit, o.AsOf, o.AtLeast = int64(limit), asOf, form.Has("at_least")
	return o, cmp.Or(badLimit, badTime)
}

// submitAction starts a job, and leads to the page where it is best followed.
func submitAction(r *http.Request, q *engine.Queue, form url.Values) (next string, err error) {
	order, err := parseOrder(form)
	if err != nil {
		return "", err
	}
	order.By = caller(r).Name
	job, err := act(r, q, order)
	switch follow := "?" + jobParameter + "=" + formatID(job.ID); {
	case err != nil:
		return "", err
	case order.Limit == 1:
		return queuePath(q.Channel, q.Name) + "/errors" + follow, nil
	case len(job.IDs) == 1 && order.AsOf.IsZero() && order.Action != repository.Purge:
		return "/messages/" + formatID(job.IDs[0]) + follow, nil
	}
	return jobView{job}.Path(), nil
}

func verb(action repository.Action) string { return strings.TrimSuffix(sentence(string(action)), ".") }

func wordTotal(count int64, atLeast bool) string {
	if atLeast {
		return "at least " + formatCount(count, "message")
	}
	return formatCount(count, "message")
}
