package web

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

type messagePage struct {
	*engine.Message
	// QueuePath is empty if the message's queue is in none of this node's channels.
	QueuePath string
	Job       *repository.Job
	Timeline  []episode
	Metadata  []metadataRow
	// Bodies are as received and, if a device changed that, as it left.
	Bodies []bodyPane
}

func (s *Server) showMessage(w http.ResponseWriter, r *http.Request) error {
	// The job is read first, so a job that has ended is never shown beside the message as it was before.
	job, err := s.followedJob(r)
	if err != nil {
		return err
	}
	m, err := s.engine.Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	page := messagePage{Message: m, Job: job, Timeline: timeline(m.History), Metadata: metadataRows(m.Meta, m.FinalMeta)}
	if _, err := s.engine.Queue(m.Channel, m.Queue); err == nil {
		page.QueuePath = queuePath(m.Channel, m.Queue)
	}
	page.Bodies = []bodyPane{{Version: "received", Size: m.Size}}
	if m.Changed {
		page.Bodies = append(page.Bodies, bodyPane{Version: "final", Size: m.FinalSize, Cut: m.Cut})
	}
	for i := range page.Bodies {
		if err := s.fill(r.Context(), &page.Bodies[i], formatID(m.ID)); err != nil {
			return err
		}
	}
	return s.render(w, r, http.StatusOK, "message", page)
}

// Resumes reports whether a requeue can start at the device that failed.
func (p messagePage) Resumes() bool {
	return (p.State == repository.Errored || p.State == repository.Shelved) && deviceName(p.Device) != ""
}

type bodyPane struct {
	Version string
	Size    int32
	// Cut says that only the body's start is stored, and Erased that none of it is.
	Cut, Erased bool
	preview
}

func (s *Server) fill(ctx context.Context, pane *bodyPane, id string) error {
	body, err := s.engine.Body(ctx, id, pane.Version == "final", maxPreview+1)
	if pane.Erased = errors.Is(err, engine.ErrErased); pane.Erased {
		return nil
	}
	pane.preview = newPreview(body, pane.Cut)
	return err
}

// A metadataRow is one entry, as received and as it left. Either may be nil.
type metadataRow struct {
	Name            string
	Received, Final *valueJSON
}

func (r metadataRow) Changed() bool {
	return r.Received == nil || r.Final == nil || *r.Received != *r.Final
}

func metadataRows(received, final devices.Metadata) []metadataRow {
	rows := map[string]metadataRow{}
	for name, value := range metadataToJSON(received) {
		rows[name] = metadataRow{Name: name, Received: &value}
	}
	for name, value := range metadataToJSON(final) {
		rows[name] = metadataRow{name, rows[name].Received, &value}
	}
	return each(slices.Sorted(maps.Keys(rows)), func(name string) metadataRow { return rows[name] })
}
