package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

func (s *Server) unblockRoutes() []route {
	const retry, fail, skip = "/messages/{id}/retry", "/messages/{id}/error", "/messages/{id}/skip"
	return []route{
		form(retry, operator, "retry a message now", push(s.engine.RetryNow).submit),
		form(fail, operator, "error a message", push(s.engine.ErrorNow).submit),
		form(skip, operator, "skip a message", push(s.engine.Skip).submit),
		post(apiRoot+retry, operator, "retry a message now", "Ends the wait of a message that is delayed, or waits for a retry.", push(s.engine.RetryNow).post),
		post(apiRoot+fail, operator, "error a message", "Errors a queued message, without waiting to learn whether its partner works.", push(s.engine.ErrorNow).post),
		post(apiRoot+skip, operator, "skip a message", "Shelves a message that is retrying or errored, so that those behind it go on.", push(s.engine.Skip).post),
	}
}

type pushJSON struct {
	Note     string `json:"note"`
	Attempts int    `json:"attempts"`
}

type pushedJSON struct {
	ID      string           `json:"id"`
	State   repository.State `json:"state"`
	Pending bool             `json:"pending"`
}

// A push is an operation that moves one message along.
type push func(ctx context.Context, id string, p engine.Push) (engine.Pushed, error)

func (do push) post(r *http.Request, in pushJSON) (pushedJSON, error) {
	id := chi.URLParam(r, "id")
	pushed, err := do(r.Context(), id, engine.Push{By: caller(r).Name, Note: in.Note, Attempts: int32(in.Attempts)})
	detail(r, "%s", in.Note)
	return pushedJSON{id, pushed.State, pushed.Pending}, err
}

func (do push) submit(r *http.Request, form url.Values) (string, error) {
	attempts, err := strconv.Atoi(cmp.Or(form.Get("attempts"), "0"))
	if err != nil {
		return "", invalid("the attempts are a whole number, not %.64q", form.Get("attempts"))
	}
	pushed, err := do.post(r, pushJSON{form.Get("note"), attempts})
	return cmp.Or(form.Get("next"), "/messages/"+pushed.ID), err
}
