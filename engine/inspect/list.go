package inspect

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
)

const (
	defaultPage = 50
	// scanTimeout is how long one page may go on looking for matches.
	scanTimeout = 2 * time.Second
)

// A Listing asks for one page of a queue's messages.
type Listing struct {
	record.Filter
	OldestFirst bool
	// Limit is the page's size, or 0 for 50.
	Limit int
	// Cursor is the NextCursor or PrevCursor of another page, or empty for the first.
	Cursor string
	// Timeout is the time limit of a search, or 0 for two seconds. After it, the page has the matches found so far.
	Timeout time.Duration
}

// backward is the prefix of a cursor whose page ends with the id. Without the prefix, the page starts after the id.
const backward = "b"

// Backward reports whether the page is filled from its end, as when its cursor is a PrevCursor.
func (l Listing) Backward() bool { return strings.HasPrefix(l.Cursor, backward) }

// A Page is the answer to a [Listing].
type Page struct {
	Messages []record.Summary
	// NextCursor is empty on the last page, and PrevCursor on the first.
	NextCursor, PrevCursor string
	// Unfinished says that a search reached its time limit, and left the page short or empty.
	Unfinished bool
	// Examined counts the messages that were looked at for this page. For a
	// search, Reached is when the last of them was received.
	Examined int
	Reached  time.Time
	// Unsearched counts the restricted messages among them whose bodies the caller may not search.
	Unsearched int64
}

// Messages returns one page of the queue's messages, without bodies.
func (q *Queue) Messages(ctx context.Context, l Listing) (page Page, err error) {
	l.Limit, err = q.in.pageSize(l.Limit)
	if err != nil {
		return page, err
	}
	if err := q.CheckFilter(l.Filter); err != nil {
		return page, err
	}
	edge := cursor.ParseID(strings.TrimPrefix(l.Cursor, backward))
	if l.Cursor != "" && edge == 0 {
		return page, errs.New(errs.ErrInvalid, "the cursor %.64q did not come from an earlier page", l.Cursor)
	}
	// Adding direction to an id moves down the list.
	direction := int64(-1)
	if l.OldestFirst {
		direction = 1
	}
	// The page has the ids after start, up to and including end. 0 leaves a side open.
	start, end := edge, edge
	if l.Backward() {
		l.OldestFirst = !l.OldestFirst
		page, start, err = q.fillPage(ctx, l, edge+direction)
		if start != 0 {
			start -= direction
		}
		slices.Reverse(page.Messages)
	} else {
		page, end, err = q.fillPage(ctx, l, edge)
	}
	if start != 0 {
		page.PrevCursor = backward + strconv.FormatInt(start, 10)
	}
	if end != 0 {
		page.NextCursor = strconv.FormatInt(end, 10)
	}
	return page, errs.Database(err)
}

// fillPage scans from beyond one id, and returns the id at which it stopped, or 0 at the end.
func (q *Queue) fillPage(ctx context.Context, l Listing, from int64) (page Page, stop int64, err error) {
	scan := search.Scan{Filter: q.policy.filter(l.Filter), OldestFirst: l.OldestFirst, Cursor: from}
	var last int64
	began := time.Now()
	for {
		scan.Limit = l.Limit - len(page.Messages)
		found, err := search.ScanQueue(ctx, q.db, q.ID, scan)
		if err != nil {
			return Page{}, 0, err
		}
		page.Messages = append(page.Messages, q.policy.summaries(found.Messages)...)
		page.Examined += found.Examined
		page.Unsearched += int64(len(found.Unsearched))
		scan.Cursor = found.Cursor
		last = cmp.Or(found.Last, last)
		page.Unfinished = scan.Cursor != 0 && len(page.Messages) < l.Limit
		if !page.Unfinished || time.Since(began) > cmp.Or(l.Timeout, scanTimeout) {
			break
		}
	}
	if last == 0 || !l.Narrows() {
		return page, scan.Cursor, nil
	}
	if scan.Cursor != 0 && !page.Unfinished && !l.IsIndexed() {
		// The page is full. One more step shows whether a further page would be empty.
		scan.Limit = 1
		next, err := search.ScanQueue(ctx, q.db, q.ID, scan)
		if err != nil {
			return Page{}, 0, err
		}
		if next.Cursor == 0 && len(next.Messages)+len(next.Unsearched) == 0 {
			scan.Cursor = 0
		}
	}
	reached, err := q.summaries(ctx, last)
	if len(reached) > 0 {
		page.Reached = reached[0].ReceivedAt
	}
	return page, scan.Cursor, err
}

// Summaries returns those of the messages that the queue has, in the order given.
func (q *Queue) Summaries(ctx context.Context, ids ...int64) ([]record.Summary, error) {
	found, err := q.summaries(ctx, ids...)
	return q.policy.summaries(found), errs.Database(err)
}

// summaries is [Queue.Summaries] without redaction.
func (q *Queue) summaries(ctx context.Context, ids ...int64) ([]record.Summary, error) {
	return search.Summaries(ctx, q.db, slices.Repeat([]record.QueueID{q.ID}, len(ids)), ids)
}

// Display returns the queue's display settings, and every column that its list of messages can have.
func (q *Queue) Display() (config.Display, []config.Column) {
	settings := q.Config()
	display := settings.Display
	display.PageSize = min(display.PageSize, q.in.options.MaxPage)
	return display, config.ColumnsWith(q.fields())
}

func (in *Inspector) pageSize(limit int) (int, error) {
	if limit < 0 || limit > in.options.MaxPage {
		return 0, errs.New(errs.ErrInvalid, "a page holds from 1 to %d messages, not %d", in.options.MaxPage, limit)
	}
	return cmp.Or(limit, min(defaultPage, in.options.MaxPage)), nil
}
