package inspect

import (
	"context"
	"encoding/hex"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/archive"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
)

// An export reads at most this much at a time, or one larger message.
const (
	transferCount = 500
	transferBytes = 4 << 20
)

// MaxActionIDs is the most messages that an export or a bulk action can name by id.
const MaxActionIDs = 10_000

// An Export is some of a queue's messages, checked and ready to be written in arrival order, with each fix in its original's place.
type Export struct {
	// Expected is the number of messages at the start, or 0 if the filter makes it expensive to count them.
	Expected int64

	q      *Queue
	filter record.Filter
	// picked are the messages that were named by id.
	picked []record.Summary
	// last is the queue's highest id at the start. Later messages are left out, so that the export of a busy queue ends.
	last int64
}

// Export picks the messages with the given ids or, without any, those that match the filter.
func (q *Queue) Export(ctx context.Context, filter record.Filter, ids []string) (*Export, error) {
	if err := q.policy.requireContent("an export"); err != nil {
		return nil, err
	}
	if err := q.CheckFilter(filter); err != nil {
		return nil, err
	}
	x := &Export{q: q, filter: q.policy.filter(filter)}
	if len(ids) > 0 {
		return x, x.pick(ctx, ids)
	}
	newest, err := q.Unaudited().Messages(ctx, Listing{Limit: 1})
	empty := len(newest.Messages) == 0 && newest.NextCursor == ""
	if err != nil || empty {
		return x, err
	}
	x.last = cursor.ParseID(newest.NextCursor)
	if len(newest.Messages) > 0 {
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
		return errs.New(errs.ErrInvalid, "pick the messages with either ids or a filter, not both")
	}
	if len(texts) > MaxActionIDs {
		return errs.New(errs.ErrInvalid, "an export takes at most %d ids, and this one has %d; use a filter", MaxActionIDs, len(texts))
	}
	ids, err := cursor.ParseIDs(texts)
	if err != nil {
		return err
	}
	x.picked, err = x.q.summaries(ctx, ids...)
	if err != nil {
		return errs.Database(err)
	}
	for i, id := range ids {
		if i == len(x.picked) || x.picked[i].ID != id {
			return errs.New(errs.ErrNotFound, "the queue %s has no message %d", x.q.Name, id)
		}
	}
	search.SortByPosition(x.picked)
	x.Expected = int64(len(ids))
	return nil
}

// WriteLines writes the messages as JSON Lines, with their bodies and metadata as
// received. A restricted one that the caller may not read has a line that says so.
func (x *Export) WriteLines(ctx context.Context, w io.Writer) error {
	out := archive.NewLines(w, x.q.Channel, x.q.Name, time.Now())
	return x.write(ctx, out, func(messages []record.Summary) error {
		for len(messages) > 0 {
			n := transferLength(messages)
			if err := x.writeContents(ctx, out, messages[:n]); err != nil {
				return err
			}
			messages = messages[n:]
		}
		return nil
	})
}

// transferLength returns how many of the first messages to read at once. It is at least 1.
func transferLength(messages []record.Summary) int {
	n := 1
	size := int(messages[0].Size)
	for n < min(len(messages), transferCount) && size+int(messages[n].Size) <= transferBytes {
		size += int(messages[n].Size)
		n++
	}
	return n
}

// writeContents keeps no connection to the database while it writes, since the reader may be slow.
func (x *Export) writeContents(ctx context.Context, out archive.Writer, messages []record.Summary) error {
	ids := make([]int64, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	contents, err := search.Contents(ctx, x.q.db, x.q.ID, ids)
	if err != nil {
		return errs.Database(err)
	}
	// The messages are noted together, so that the audit log needs one commit for them.
	x.q.policy.shows(slices.Collect(maps.Keys(contents))...)
	for _, m := range messages {
		c, stored := contents[m.ID]
		if !stored {
			continue // it has been purged since it was listed
		}
		r := &archive.Record{Details: exportDetails(m), Meta: record.DecodeMeta(c.Meta), Body: c.Body}
		r.Ahead = c.RunsPreQueue
		r.Erased = c.Body == nil
		r.Restricted = m.Restricted
		x.q.policy.exported(r)
		if err := out.Write(r); err != nil {
			return err
		}
	}
	return nil
}

// WriteCSV writes the list of the messages, without bodies or metadata.
func (x *Export) WriteCSV(ctx context.Context, w io.Writer) error {
	out := archive.NewCSV(w, x.q.fields())
	return x.write(ctx, out, func(messages []record.Summary) error {
		for _, m := range x.q.policy.summaries(messages) {
			if err := out.Write(&archive.Record{Details: exportDetails(m)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// write passes the messages to step, some at a time, and then finishes the file.
func (x *Export) write(ctx context.Context, out archive.Writer, step func([]record.Summary) error) error {
	if err := step(x.picked); err != nil {
		return err
	}
	for after := int64(0); after < x.last; {
		// A restricted message that was not searched may match, so the file lists it.
		messages, next, err := search.ScanByPosition(ctx, x.q.db, x.q.ID, x.filter, after, transferCount)
		if err != nil {
			return errs.Database(err)
		}
		messages = slices.DeleteFunc(messages, func(m record.Summary) bool { return m.ID > x.last })
		if err := step(messages); err != nil {
			return err
		}
		if next == 0 {
			break
		}
		after = next
	}
	return out.Finish()
}

func exportDetails(m record.Summary) archive.Details {
	if m.Device == record.FromFirstDevice {
		m.Device = ""
	}
	details := archive.Details{
		ID: strconv.FormatInt(m.ID, 10), ReceivedAt: m.ReceivedAt.UTC(), TriedAt: m.TriedAt.UTC(), State: string(m.State),
		Attempts: m.Attempts, Device: m.Device, Reason: m.Reason, Key: m.Key, TraceID: hex.EncodeToString(m.TraceID[:]),
		SourceID: m.SourceID, Fields: m.Fields, Size: m.Size,
	}
	if m.Replaced {
		details.ReplacedBy = strconv.FormatInt(m.ReplacedBy, 10)
	}
	return details
}
