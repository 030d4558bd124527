package inspect

import (
	"context"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
)

// openMessages returns some messages of a large trace that have failed or still wait, in whichever queue they
// are. tree has the first messages of the trace. It sets t.Unsure if there may be others that it has not found.
func (in *Inspector) openMessages(ctx context.Context, t *Trace, tree traceTree) ([]int64, error) {
	first := slices.Min(slices.Collect(maps.Keys(tree)))
	ids, sure, err := search.OpenInTrace(ctx, in.db, t.ID, first, maxExamined)
	t.Unsure = !sure
	return ids[:min(len(ids), maxFocus)], err
}

// Tone returns the state whose colour suits [Trace.Where]. It is that of the subject, except that the answer is
// not shown as processed if a message failed or may have, or if what was processed is not what was asked for.
func (t *Trace) Tone() record.State {
	switch {
	case t.Subject.State != record.Processed:
		return t.Subject.State
	case t.Caveat != "":
		return record.Delayed
	case t.ValueChanged || t.Subject.MovedTo != "":
		return record.Shelved
	}
	return record.Processed
}

// Status is [Trace.Where] in one word.
func (t *Trace) Status() string {
	switch {
	case t.Caveat != "":
		return "incomplete"
	case t.ValueChanged && t.Subject.State == record.Processed:
		return "replaced"
	}
	return t.Subject.Status()
}

// addCaveat adds to the answer what the trace's stored and examined messages do not show.
// whole says that the answer is about the whole trace or a whole split, and not about one of its parts.
func (t *Trace) addCaveat(whole bool) {
	if !whole || t.Subject.State != record.Processed {
		return
	}
	switch {
	case slices.ContainsFunc(t.Splits, func(s record.SplitProgress) bool { return s.PurgedErrored > 0 }):
		t.Caveat = "Some of its parts failed, and were purged."
	case slices.ContainsFunc(t.Splits, record.SplitProgress.LacksParts):
		t.Caveat = "Some of its parts are not stored."
	case t.Unsure:
		t.Caveat = "Not all of its messages were checked, so some may have failed or still wait."
	default:
		return
	}
	t.Where += " " + t.Caveat
}
