package engine

import (
	"cmp"
	"context"
	"strconv"
	"time"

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
	// Cursor is the NextCursor of the page before, or empty for the first.
	Cursor string
}

// A Page is the answer to a [Listing]. A search that has run for two seconds
// stops where it is, so a page may be short, or empty, and still have a next.
type Page struct {
	Messages []repository.Summary
	// NextCursor is empty on the last page.
	NextCursor string
	// Examined counts the messages that were looked at for this page.
	Examined int
}

// Messages returns one page of the queue's messages, without bodies.
func (q *Queue) Messages(ctx context.Context, l Listing) (page Page, err error) {
	scan := repository.Scan{Filter: l.Filter, OldestFirst: l.OldestFirst}
	if l.Limit, err = q.engine.pageSize(l.Limit); err != nil {
		return page, err
	}
	if err := q.CheckFilter(ctx, l.Filter); err != nil {
		return page, err
	}
	if scan.Cursor = parseID(l.Cursor); l.Cursor != "" && scan.Cursor == 0 {
		return page, refuse(ErrInvalid, "the cursor %.64q did not come from an earlier page", l.Cursor)
	}
	for began := time.Now(); ; {
		scan.Limit = l.Limit - len(page.Messages)
		found, err := q.engine.db.Scan(ctx, q.queue.ID, scan)
		if err != nil {
			return page, unavailable(err)
		}
		page.Messages, page.Examined = append(page.Messages, veil(ctx, found.Messages)...), page.Examined+found.Examined
		if scan.Cursor = found.Cursor; scan.Cursor == 0 {
			return page, nil
		}
		if len(page.Messages) == l.Limit || time.Since(began) > scanFor {
			page.NextCursor = strconv.FormatInt(scan.Cursor, 10)
			return page, nil
		}
	}
}

func (e *Engine) pageSize(limit int) (int, error) {
	if limit < 0 || limit > e.options.MaxPage {
		return 0, refuse(ErrInvalid, "a page holds from 1 to %d messages, not %d", e.options.MaxPage, limit)
	}
	return cmp.Or(limit, min(defaultPage, e.options.MaxPage)), nil
}

// parseID returns 0, which nothing has as its id, for text that is no id.
func parseID(text string) int64 {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 0 {
		return 0
	}
	return id
}
