package stage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// Labels are the values that a queue's settings derive from a message. The key is one too, but is set on the message.
type Labels struct {
	Fields   map[string]string
	DedupKey string
	// ErrorText is the reason to error the message, or empty.
	ErrorText string
}

// LabelsOf sets the key that a message has in a queue, and returns its other labels.
//
// An expression without a result leaves its label unset. So does an error in a field's
// expression, unless it exceeded a limit. An error in order_by or dedup sets Fault, because
// the message could otherwise lose its order or be delivered twice.
//
// LabelsOf returns an error only if the node had a fault or ctx ended. The caller may then try again.
func LabelsOf(ctx context.Context, settings *config.Queue, m *devices.Message) (labels Labels, err error) {
	evaluate := func(setting string, x devices.Expression, essential bool) (label string, set, failed bool) {
		m.ProgramOutput = 0 // a label keeps only the start of a result
		value, set, failure := x.Value(ctx, m)
		switch {
		case failure == nil:
			return record.IndexText(value.Data), set, false
		case !devices.IsPermanent(failure):
			err = failure
		case labels.ErrorText == "" && (essential || errors.Is(failure, query.ErrLimit)):
			labels.ErrorText = fmt.Sprintf("%s: %v", setting, failure)
		}
		return "", false, true
	}
	if settings.OrderBy != nil {
		key, _, failed := evaluate("order_by", settings.OrderBy, true)
		if !failed {
			m.Key = key
		}
	}
	m.Key = record.IndexText(m.Key)
	if settings.Dedup != nil {
		// A plain path fails only if the body has another shape. Such a message has no dedup key, which is not a fault.
		labels.DedupKey, _, _ = evaluate("dedup.key", settings.Dedup.Key, !query.IsPlainPath(settings.Dedup.Key))
	}
	if len(settings.Fields) == 0 {
		return labels, err
	}
	labels.Fields = make(map[string]string, len(settings.Fields))
	for _, name := range slices.Sorted(maps.Keys(settings.Fields)) {
		value, set, _ := evaluate("fields."+name, settings.Fields[name], false)
		if set {
			labels.Fields[name] = value
		}
	}
	return labels, err
}
