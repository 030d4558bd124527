package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

func (s actionServer) commandRoutes() []route.Route {
	const (
		retry = "/messages/{id}/retry"
		fail  = "/messages/{id}/error"
		skip  = "/messages/{id}/skip"
	)
	return []route.Route{
		route.Form(retry, auth.Operator, "retry a message now", s.command((*operate.Operator).RetryNow).submit),
		route.Form(fail, auth.Operator, "error a message", s.command((*operate.Operator).ErrorNow).submit),
		route.Form(skip, auth.Operator, "skip a message", s.command((*operate.Operator).Skip).submit),
		route.Post(route.APIRoot+retry, auth.Operator, "retry a message now",
			"Ends the wait of a message that is delayed, or waits for a retry. Order, pauses and the throttle still apply. "+
				"With attempts, it acts only if the message has had that many attempts.",
			s.command((*operate.Operator).RetryNow).postCommand),
		route.Post(route.APIRoot+fail, auth.Operator, "error a message",
			"Errors a queued message, without waiting to learn whether its partner works. on_error and delete_body_on apply.",
			s.command((*operate.Operator).ErrorNow).postCommand),
		route.Post(route.APIRoot+skip, auth.Operator, "skip a message",
			"Shelves a message that is retrying or errored, so that the messages behind it continue.",
			s.command((*operate.Operator).Skip).postCommand),
	}
}

// A messageCommand serves one of the commands about a single message: retry, error or skip.
type messageCommand struct {
	server *Server
	run    commandFunc
}

type commandFunc func(*operate.Operator, context.Context, string, operate.MessageCommand) (operate.CommandResult, error)

func (s actionServer) command(run commandFunc) messageCommand { return messageCommand{s.Server, run} }

func (c messageCommand) postCommand(r *http.Request, in apitype.MessageCommand) (apitype.CommandResult, error) {
	ctx := r.Context()
	id := chi.URLParam(r, "id")
	result, err := c.run(c.server.as(ctx), ctx, id, operate.MessageCommand{
		By:       auth.CallerOf(r).Name,
		Note:     in.Note,
		Attempts: int32(in.Attempts),
	})
	route.SetAuditDetail(r, "%s", in.Note)
	return apitype.CommandResult{ID: id, State: result.State, Pending: result.Pending}, err
}

func (c messageCommand) submit(r *http.Request, form url.Values) (string, error) {
	attempts, err := strconv.Atoi(cmp.Or(form.Get("attempts"), "0"))
	if err != nil {
		return "", problem.Invalid("the attempts are a whole number, not %.64q", form.Get("attempts"))
	}
	result, err := c.postCommand(r, apitype.MessageCommand{Note: form.Get("note"), Attempts: attempts})
	return cmp.Or(form.Get("next"), "/messages/"+result.ID), err
}
