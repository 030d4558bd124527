package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/query"
	"github.com/sluice-engine/sluice/repository"
)

// Labels are what a queue's settings make of a message, besides its key.
type Labels struct {
	Fields   map[string]string
	DedupKey string
	// Fault, unless empty, is why the message must be errored.
	Fault string
}

// LabelsOf gives a message the key that it has in a queue, and returns its other labels there.
//
// An expression that gives nothing leaves its label unset. So does a field's
// error, unless it met a limit. An error of order_by or of dedup is a fault,
// since the message would lose its order or be delivered twice. The error that
// is returned is the node's own, or the end of ctx.
func LabelsOf(ctx context.Context, settings *config.Queue, m *devices.Message) (labels Labels, err error) {
	evaluate := func(setting string, x devices.Expression, essential bool) (label string, set, failed bool) {
		m.ProgramOutput = 0 // a label keeps only the start of a result
		value, set, failure := x.Value(ctx, m)
		switch {
		case failure == nil:
			return repository.Label(value.Data), set, false
		case !devices.IsPermanent(failure):
			err = failure
		case labels.Fault == "" && (essential || errors.Is(failure, query.ErrLimit)):
			labels.Fault = fmt.Sprintf("%s: %v", setting, failure)
		}
		return "", false, true
	}
	if settings.OrderBy != nil {
		if key, _, failed := evaluate("order_by", settings.OrderBy, true); !failed {
			m.Key = key
		}
	}
	m.Key = repository.Label(m.Key)
	if settings.Dedup != nil {
		// A plain path fails only on a body of another shape, which has no such key.
		labels.DedupKey, _, _ = evaluate("dedup.key", settings.Dedup.Key, !query.IsPlainPath(settings.Dedup.Key))
	}
	if len(settings.Fields) == 0 {
		return labels, err
	}
	labels.Fields = make(map[string]string, len(settings.Fields))
	for _, name := range slices.Sorted(maps.Keys(settings.Fields)) {
		if value, set, _ := evaluate("fields."+name, settings.Fields[name], false); set {
			labels.Fields[name] = value
		}
	}
	return labels, err
}

// labelsOf is [LabelsOf] for this queue. It outlasts a fault of the node, and fails only when ctx ends.
func (q *Queue) labelsOf(ctx context.Context, m *devices.Message) (Labels, error) {
	key, usage := m.Key, budget.UsageOf(ctx)
	for failures := 1; ; failures++ {
		labels, err := LabelsOf(ctx, &q.Settings, m)
		m.SetBody(m.Body()) // the parsed body would wait with the message, and be counted nowhere
		usage.Keep(0)
		if err == nil {
			return labels, ctx.Err()
		}
		q.stalls.noteFailure("The keys and fields of new messages cannot be worked out", err.Error())
		if !backoff.Sleep(ctx, databaseWait(failures)) {
			return labels, fmt.Errorf("the jq for the message's keys and fields had not ended: %w", err)
		}
		m.Key, m.ProgramTime = key, 0
	}
}

// label notes an entrant's key, fields and business key, and returns their fault.
func (q *Queue) label(ctx context.Context, e *entrant) (fault string, err error) {
	labels, err := q.labelsOf(ctx, e.message)
	a := &e.arrival
	a.Key, a.Fields, a.DedupKey = e.message.Key, labels.Fields, labels.DedupKey
	if q.Settings.Dedup != nil {
		a.DedupUntil = a.ReceivedAt.Add(q.Settings.Dedup.Window)
	}
	if labels.Fault != "" {
		a.Rule = repository.Unlabelled
	}
	return labels.Fault, err
}

// labelOrFail labels an entrant that has come straight to the queue, and errors it at a fault.
func (q *Queue) labelOrFail(ctx context.Context, e *entrant) error {
	fault, err := q.label(ctx, e)
	if fault != "" {
		t := &stage.Try{Message: e.message}
		q.Stage.Fail(t, q.Stage.Queue, fault)
		e.arrival.Progress = q.progress(newParcel(e.message, e.arrival.Progress), t)
	}
	return err
}

// relabel labels a stored message that has reached its queue without labels.
// It then waits again under its key, or is errored.
func (d *dispatcher) relabel(ctx context.Context, r *result) error {
	t := r.try
	t.Message.ProgramTime = 0
	labels, err := d.labelsOf(ctx, t.Message)
	if labels.Fault != "" {
		t.Halted, t.Message.Key = false, r.Ref.Key
		d.Stage.Fail(t, d.Stage.Queue, labels.Fault)
	} else {
		r.Ref.Key, r.Ref.Rule = t.Message.Key, d.rule
		r.Relabels, r.Fields = true, labels.Fields
	}
	return err
}
