package web

import (
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// exportAction is confirmed like the others, but is a download and no job.
const exportAction repository.Action = "export"

// A confirmationPage says how many messages an action picks, and asks for the rest of the order.
type confirmationPage struct {
	engine.Order
	Channel, Queue string
	// Query picks the same messages in a list or an export.
	Query   url.Values
	Targets []string
	// CanContinue says that a device was removed from the queue's stage.
	CanContinue bool
	// ShelvingErases says that a shelve is final.
	ShelvingErases bool
}

func (s *Server) showConfirmation(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	page := confirmationPage{Channel: q.Channel, Queue: q.Name, Targets: q.CopyTargets(), ShelvingErases: q.ShelvingErases()}
	if page.Order, err = parsePick(r.URL.Query()); err != nil {
		return err
	}
	if page.Query = (url.Values{"id": page.IDs}); page.Filter != nil {
		page.Query = filterQuery(*page.Filter)
	}
	switch {
	case page.Action != exportAction:
		page.Preview, err = q.DryRun(r.Context(), page.Order)
	case page.Filter != nil:
		page.Total, err = q.Count(r.Context(), *page.Filter)
	default:
		page.Count = int64(len(page.IDs))
	}
	if err != nil {
		return err
	}
	if page.Action == repository.Requeue {
		if page.CanContinue, err = q.CanContinue(r.Context()); err != nil {
			return err
		}
	}
	return s.render(w, r, http.StatusOK, "confirm", page)
}

func (p confirmationPage) Path() string { return queuePath(p.Channel, p.Queue) }
func (p confirmationPage) Verb() string { return verb(p.Action) }
func (p confirmationPage) What() string { return wordTotal(p.Count, p.AtLeast) }

// Unfit counts the selected messages that the action would skip.
func (p confirmationPage) Unfit() int64 { return max(0, int64(len(p.IDs))-p.Count) }

// Back returns the address of the messages.
func (p confirmationPage) Back() string {
	switch {
	case p.Filter != nil:
		return p.Path() + "?" + p.Query.Encode()
	case len(p.IDs) == 1:
		return "/messages/" + url.PathEscape(p.IDs[0])
	}
	return p.Path()
}

func (p confirmationPage) Export(format string) string {
	return p.Path() + "/export?format=" + format + "&" + p.Query.Encode()
}
