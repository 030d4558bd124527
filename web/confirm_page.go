package web

import (
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
)

// exportAction is confirmed like the other actions, but it is a download and not a job.
const exportAction record.Action = "export"

// A confirmationPage says how many messages an action selects, and asks for the action's options.
type confirmationPage struct {
	operate.BulkAction
	Channel, Queue string
	// Orphaned says that the queue is in none of this node's channel files.
	Orphaned bool
	// Query picks the same messages in a list or an export.
	Query   url.Values
	Targets []string
	// CanContinue says that a device was removed from the queue's stage.
	CanContinue bool
	// ShelvingErases says that a shelve is final.
	ShelvingErases bool
}

func (s actionServer) showConfirmation(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	page := confirmationPage{Channel: q.Channel, Queue: q.Name, Targets: q.CopyTargets(), ShelvingErases: q.ShelvingErases()}
	page.Orphaned = q.Loaded == nil
	if page.BulkAction, err = parseSelection(r.URL.Query()); err != nil {
		return err
	}
	page.Query = url.Values{"id": page.IDs}
	if page.Filter != nil {
		page.Query = filterQuery(*page.Filter)
	}
	switch {
	case page.Action != exportAction:
		page.Preview, err = q.DryRun(r.Context(), page.BulkAction)
	case page.Filter != nil:
		page.Total, err = q.Count(r.Context(), *page.Filter)
	default:
		page.Count = int64(len(page.IDs))
	}
	if err != nil {
		return err
	}
	if page.Action == record.Requeue {
		if page.CanContinue, err = q.CanContinue(r.Context()); err != nil {
			return err
		}
	}
	return s.render(w, r, http.StatusOK, "confirm", page)
}

func (p confirmationPage) Path() string { return queuePath(p.Channel, p.Queue) }
func (p confirmationPage) Verb() string { return actionVerb(p.Action) }
func (p confirmationPage) What() string { return formatTotal(p.Count, p.AtLeast) }

// Skipped counts the selected messages that the action would skip.
func (p confirmationPage) Skipped() int64 { return max(0, int64(len(p.IDs))-p.Count) }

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
