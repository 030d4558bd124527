package inspect

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
)

// maxSplits is how many splits are returned for one message or trace.
const maxSplits = 3

// Splits returns the progress of a message's parts, and of the split of which it is a part.
func (in *Inspector) Splits(ctx context.Context, m record.Summary) ([]record.SplitProgress, error) {
	found, err := search.SplitsOf(ctx, in.db, m.QueueID, m.ID, maxSplits)
	return in.policy.splits(found), errs.Database(err)
}

// Files returns the progress of the newest files that were split into the queue. A limit of 0 is 50.
func (q *Queue) Files(ctx context.Context, limit int) ([]record.SplitProgress, error) {
	limit, err := q.in.pageSize(limit)
	if err != nil {
		return nil, err
	}
	found, err := search.Files(ctx, q.db, q.ID, limit)
	return q.policy.splits(found), errs.Database(err)
}

// Split returns the progress of the split that a filter names, or nothing if it is no longer stored.
func (q *Queue) Split(ctx context.Context, f record.Filter) ([]record.SplitProgress, error) {
	id, _ := record.ParseSplitID(f.Split)
	found, err := search.Split(ctx, q.db, id)
	return q.policy.splits(found), errs.Database(err)
}

// openPart returns the id of an errored or a waiting part of a split, or nothing.
func (in *Inspector) openPart(ctx context.Context, split record.SplitProgress) ([]int64, error) {
	for _, state := range []record.State{record.Errored, record.Queued, record.Delayed} {
		filter := record.Filter{State: state, Split: hex.EncodeToString(split.ID[:])}
		found, err := search.ScanQueue(ctx, in.db, split.Queue, search.Scan{Filter: filter, OldestFirst: true, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(found.Messages) > 0 {
			return []int64{found.Messages[0].ID}, nil
		}
	}
	return nil, nil
}

// describeSplit says what became of all parts of a split. m is the part that the trace shows.
func describeSplit(split record.SplitProgress, m *Message) string {
	var counts []string
	for _, c := range []struct {
		count int64
		state string
	}{
		{split.Errored, "errored"}, {split.Parts - split.Stored, "not stored yet"}, {split.Waiting, "waiting"},
		{split.Filtered, "filtered"}, {split.Processed, "processed"},
	} {
		if c.count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", c.count, c.state))
		}
	}
	text := fmt.Sprintf("It was split into %d parts in %s/%s: %s.", split.Parts, split.Channel, split.QueueName, strings.Join(counts, ", "))
	if m.State == record.Processed {
		return text
	}
	return fmt.Sprintf("%s Message %d %s", text, m.ID, m.statusText())
}
