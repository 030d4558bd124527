package web

import (
	"maps"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/route"
)

type messagePage struct {
	hop
	Job      *record.Job
	Metadata []metadataRow
	Splits   []splitRow
	// FailedPart is a message that was split from this one and is errored, or 0. It is set only if Splits do not say so.
	FailedPart int64
	// Bodies is nil for a viewer.
	Bodies *bodyView
	queueRules
}

func (s messageServer) showMessage(w http.ResponseWriter, r *http.Request) error {
	// The job is read first, so a job that has ended is never shown beside the message as it was before.
	job, err := s.followedJob(r)
	if err != nil {
		return err
	}
	m, err := s.as(r.Context()).Message(r.Context(), chi.URLParam(r, "id"))
	if err != nil {
		return err
	}
	page := messagePage{Job: job, Metadata: metadataRows(m.Meta, m.FinalMeta)}
	if m.FinalWithheld {
		page.Metadata = metadataRows(m.Meta, m.Meta)
	}
	if q, err := s.as(r.Context()).Queue(m.Channel, m.Queue); err == nil {
		page.queueRules = rulesOf(q)
	}
	if page.hop, err = s.newHop(r, m); err != nil {
		return err
	}
	splits, err := s.as(r.Context()).Splits(r.Context(), m.Summary)
	if err != nil {
		return err
	}
	for _, split := range splits {
		page.Splits = append(page.Splits, splitRow{split, split.Message != m.ID})
	}
	if page.FailedPart, err = s.failedPart(r, m, page.Splits); err != nil {
		return err
	}
	if page.Bodies, err = s.bodies(r, m); err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "message", page)
}

// failedPart returns [messagePage.FailedPart]. It finds parts that failed in a later queue, and those of a split that
// has no stored progress.
func (s messageServer) failedPart(r *http.Request, m *inspect.Message, splits []splitRow) (int64, error) {
	wasSplit := slices.ContainsFunc(m.History, func(step record.Step) bool { return step.Parts > 0 })
	isShown := slices.ContainsFunc(splits, func(row splitRow) bool { return !row.HasThisPart && row.OpenErrors() > 0 })
	if !wasSplit || isShown || m.State != record.Processed {
		return 0, nil
	}
	// The page only links to the part, so the audit log does not list it.
	trace, err := s.as(r.Context()).Noting(nil).Trace(r.Context(), formatTrace(m.TraceID), m.ID)
	if err != nil || trace.Subject.State != record.Errored {
		return 0, err
	}
	return trace.Subject.ID, nil
}

// Resumes reports whether a requeue can start at the device that failed.
func (p messagePage) Resumes() bool {
	return (p.State == record.Errored || p.State == record.Shelved) && deviceName(p.Device) != "" && !p.DeviceRemoved
}

func (p messagePage) Dialog(prefix string) messageDialog {
	return queueHead{Here: "/messages/" + formatID(p.ID), queueRules: p.queueRules}.Dialog(prefix, p.ID)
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
		rows[name] = metadataRow{Name: name, Received: rows[name].Received, Final: &value}
	}
	return route.Map(slices.Sorted(maps.Keys(rows)), func(name string) metadataRow { return rows[name] })
}
