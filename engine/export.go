package engine

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/archive"
	"github.com/sluice-engine/sluice/repository"
)

// An export reads, and an import stores, at most this much at a time, or one larger message.
const (
	transferCount = 500
	transferBytes = 4 << 20
)

// An Export is some of a queue's messages, checked and ready to be written in arrival order.
type Export struct {
	// Expected is how many there were at the start, or 0 if only reading them can tell.
	Expected int64

	q      *Queue
	filter repository.Filter
	// picked are the messages that were named by id.
	picked []repository.Summary
	// last is the queue's highest id at the start, which gives the export of a busy queue an end.
	last int64
}

// Export picks the messages with the given ids or, without any, those that match the filter.
func (q *Queue) Export(ctx context.Context, filter repository.Filter, ids []string) (*Export, error) {
	if err := needContent(ctx, "an export"); err != nil {
		return nil, err
	}
	if err := q.CheckFilter(ctx, filter); err != nil {
		return nil, err
	}
	x := &Export{q: q, filter: scoped(ctx, filter)}
	if len(ids) > 0 {
		return x, x.pick(ctx, ids)
	}
	newest, err := q.Messages(ctx, Listing{Limit: 1})
	if err != nil || len(newest.Messages) == 0 && newest.NextCursor == "" {
		return x, err
	}
	if x.last = parseID(newest.NextCursor); len(newest.Messages) > 0 {
		x.last = newest.Messages[0].ID
	}
	if filter.Narrows() {
		return x, nil
	}
	total, err := q.Count(ctx, filter)
	x.Expected = total.Count
	return x, err
}

func (x *Export) pick(ctx context.Context, texts []string) error {
	if x.filter.State != "" || x.filter.Narrows() {
		return refuse(ErrInvalid, "pick the messages with either ids or a filter, not both")
	}
	if len(texts) > maxActionIDs {
		return refuse(ErrInvalid, "an export takes at most %d ids, and this one has %d; use a filter", maxActionIDs, len(texts))
	}
	ids, err := parseIDs(texts)
	if err != nil {
		return err
	}
	if x.picked, err = x.q.summaries(ctx, ids...); err != nil {
		return unavailable(err)
	}
	for i, id := range ids {
		if i == len(x.picked) || x.picked[i].ID != id {
			return refuse(ErrNotFound, "the queue %s has no message %d", x.q.Name, id)
		}
	}
	x.Expected = int64(len(ids))
	return nil
}

// WriteLines writes the messages as JSON Lines, with their bodies and metadata as
// received. A restricted one that the caller may not read has a line that says so.
func (x *Export) WriteLines(ctx context.Context, w io.Writer) error {
	out := archive.NewLines(w, x.q.Channel, x.q.Name, time.Now())
	return x.write(ctx, out, func(messages []repository.Summary) error {
		for len(messages) > 0 {
			n, size := 1, int(messages[0].Size)
			for ; n < min(len(messages), transferCount) && size+int(messages[n].Size) <= transferBytes; n++ {
				size += int(messages[n].Size)
			}
			if err := x.writeContents(ctx, out, messages[:n]); err != nil {
				return err
			}
			messages = messages[n:]
		}
		return nil
	})
}

// writeContents holds no connection to the database while it writes, since the reader may be slow.
func (x *Export) writeContents(ctx context.Context, out archive.Writer, messages []repository.Summary) error {
	ids := make([]int64, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	contents, err := x.q.engine.db.Contents(ctx, x.q.queue.ID, ids)
	if err != nil {
		return unavailable(err)
	}
	for _, m := range messages {
		c, stored := contents[m.ID]
		if !stored {
			continue // it has been purged since it was listed
		}
		r := &archive.Record{Standing: standing(m), Meta: record.DecodeMeta(c.Meta), Body: c.Body}
		r.Ahead, r.Erased, r.Restricted = c.Ahead, c.Body == nil, m.Restricted
		if m.Restricted && !seesRestricted(ctx) {
			r.Withheld, r.Body, r.Meta = !r.Erased, nil, nil
		}
		if err := out.Write(r); err != nil {
			return err
		}
	}
	return nil
}

// WriteCSV writes the list of the messages, without bodies or metadata.
func (x *Export) WriteCSV(ctx context.Context, w io.Writer) error {
	out := archive.NewCSV(w, x.q.fields())
	return x.write(ctx, out, func(messages []repository.Summary) error {
		for _, m := range messages {
			if err := out.Write(&archive.Record{Standing: standing(m)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// write passes the messages to step, some at a time, and then finishes the file.
func (x *Export) write(ctx context.Context, out archive.Writer, step func([]repository.Summary) error) error {
	if err := step(x.picked); err != nil {
		return err
	}
	for scan := (repository.Scan{Filter: x.filter, OldestFirst: true, Limit: transferCount}); scan.Cursor < x.last; {
		found, err := x.q.engine.db.Scan(ctx, x.q.queue.ID, scan)
		if err != nil {
			return unavailable(err)
		}
		// A restricted message that was not searched may match, so the file lists it.
		messages := slices.Concat(found.Messages, found.Unsearched)
		slices.SortFunc(messages, func(a, b repository.Summary) int { return cmp.Compare(a.ID, b.ID) })
		if err := step(slices.DeleteFunc(messages, func(m repository.Summary) bool { return m.ID > x.last })); err != nil {
			return err
		}
		if scan.Cursor = found.Cursor; scan.Cursor == 0 {
			break
		}
	}
	return out.Finish()
}

func standing(m repository.Summary) archive.Standing {
	if m.Device == repository.FromTop {
		m.Device = ""
	}
	return archive.Standing{
		ID: strconv.FormatInt(m.ID, 10), ReceivedAt: m.ReceivedAt.UTC(), TriedAt: m.TriedAt.UTC(), State: string(m.State),
		Attempts: m.Attempts, Device: m.Device, Reason: m.Reason, Key: m.Key, TraceID: hex.EncodeToString(m.TraceID[:]),
		SourceID: m.SourceID, Fields: m.Fields, Size: m.Size,
	}
}
