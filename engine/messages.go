package engine

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

const (
	defaultPage = 50
	// scanFor is how long one page may go on looking for matches.
	scanFor = 2 * time.Second
)

// A Listing asks for one page of a queue's messages.
type Listing struct {
	repository.Filter
	OldestFirst bool
	// Limit is the page's size, or 0 for 50.
	Limit int
	// Cursor is the NextCursor or PrevCursor of another page, or empty for the first.
	Cursor string
	// Patience is how long a search goes on before it stops where it is, or 0 for two seconds.
	Patience time.Duration
}

// backward starts the cursor of a page that ends with an id. Any other cursor is the id that its page comes after.
const backward = "b"

// Backward reports whether the page is filled from its end, as when its cursor is a PrevCursor.
func (l Listing) Backward() bool { return strings.HasPrefix(l.Cursor, backward) }

// A Page is the answer to a [Listing].
type Page struct {
	Messages []repository.Summary
	// NextCursor is empty on the last page, and PrevCursor on the first.
	NextCursor, PrevCursor string
	// Unfinished says that a search ran out of patience, and left the page short or empty.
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
	if l.Limit, err = q.engine.pageSize(l.Limit); err != nil {
		return page, err
	}
	if err := q.CheckFilter(ctx, l.Filter); err != nil {
		return page, err
	}
	edge := parseID(strings.TrimPrefix(l.Cursor, backward))
	if l.Cursor != "" && edge == 0 {
		return page, refuse(ErrInvalid, "the cursor %.64q did not come from an earlier page", l.Cursor)
	}
	// Adding onward to an id leads down the list.
	onward := int64(-1)
	if l.OldestFirst {
		onward = 1
	}
	// The page holds the ids after start, up to and including end. 0 leaves a side open.
	start, end := edge, edge
	if l.Backward() {
		l.OldestFirst = !l.OldestFirst
		if page, start, err = q.fillPage(ctx, l, edge+onward); start != 0 {
			start -= onward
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
	return page, unavailable(err)
}

// fillPage scans from beyond one id, and returns the id at which it stopped, or 0 at the end.
func (q *Queue) fillPage(ctx context.Context, l Listing, from int64) (page Page, stop int64, err error) {
	scan := repository.Scan{Filter: scoped(ctx, l.Filter), OldestFirst: l.OldestFirst, Cursor: from}
	var last int64
	for began := time.Now(); ; {
		scan.Limit = l.Limit - len(page.Messages)
		found, err := q.engine.db.Scan(ctx, q.queue.ID, scan)
		if err != nil {
			return Page{}, 0, err
		}
		page.Messages, page.Examined = append(page.Messages, veil(ctx, found.Messages)...), page.Examined+found.Examined
		page.Unsearched += int64(len(found.Unsearched))
		scan.Cursor, last = found.Cursor, cmp.Or(found.Last, last)
		page.Unfinished = scan.Cursor != 0 && len(page.Messages) < l.Limit
		if !page.Unfinished || time.Since(began) > cmp.Or(l.Patience, scanFor) {
			break
		}
	}
	if last == 0 || !l.Narrows() {
		return page, scan.Cursor, nil
	}
	reached, err := q.summaries(ctx, last)
	if len(reached) > 0 {
		page.Reached = reached[0].ReceivedAt
	}
	return page, scan.Cursor, err
}

// summaries returns those of the messages that the queue holds, in the order given.
func (q *Queue) summaries(ctx context.Context, ids ...int64) ([]repository.Summary, error) {
	return q.engine.db.Summaries(ctx, slices.Repeat([]repository.QueueID{q.queue.ID}, len(ids)), ids)
}

// Display returns how the channel's file has the queue listed, and every column that the list can have.
func (q *Queue) Display() (config.Display, []config.Column) {
	display := q.queue.Settings.Display
	display.PageSize = min(display.PageSize, q.engine.options.MaxPage)
	return display, q.queue.Settings.Columns()
}

func (e *Engine) pageSize(limit int) (int, error) {
	if limit < 0 || limit > e.options.MaxPage {
		return 0, refuse(ErrInvalid, "a page holds from 1 to %d messages, not %d", e.options.MaxPage, limit)
	}
	return cmp.Or(limit, min(defaultPage, e.options.MaxPage)), nil
}
