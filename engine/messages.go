package engine

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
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
	if err := q.checkFilter(l.Filter); err != nil {
		return page, err
	}
	if len(l.Contains) > 0 {
		if err := needContent(ctx, "a search of bodies"); err != nil {
			return page, err
		}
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

func (q *Queue) checkFilter(f repository.Filter) error {
	if f.State != "" && !slices.Contains(repository.States(), f.State) {
		return refuse(ErrInvalid, "there is no state %.64q; the states are queued, delayed, processed, filtered, errored and shelved", f.State)
	}
	for name := range f.Fields {
		if declared := q.fields(); !slices.Contains(declared, name) {
			return refuse(ErrInvalid, "the queue %s declares no field %.64q; it has %s", q.Name, name, cmp.Or(strings.Join(declared, ", "), "none"))
		}
	}
	return nil
}

// parseID returns 0, which nothing has as its id, for text that is no id.
func parseID(text string) int64 {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 0 {
		return 0
	}
	return id
}

// Search returns the newest messages, over all channels, whose id, trace id,
// source id or any declared field is exactly term. A limit of 0 is 50.
func (e *Engine) Search(ctx context.Context, term string, limit int) ([]repository.Summary, error) {
	limit, err := e.pageSize(limit)
	if err != nil {
		return nil, err
	}
	if term == "" {
		return nil, refuse(ErrInvalid, "say what to search for: a field's value, an id, a trace id or a source's message id")
	}
	messages, err := e.db.Search(ctx, term, limit)
	return veil(ctx, messages), unavailable(err)
}

// A Message is all that is stored of a message, but for its bodies.
type Message struct {
	repository.Summary
	History []record.Step
	// Meta is as received, and FinalMeta as the message left or will resume.
	Meta, FinalMeta devices.Metadata
	// Changed says that the final body is not the one received. FinalSize is
	// its size, and Cut says that only its start was kept.
	Changed, Cut bool
	FinalSize    int32
	// WaitingReason says in a sentence why a waiting message isn't moving.
	WaitingReason string
}

// Message returns one message with its history.
func (e *Engine) Message(ctx context.Context, id string) (*Message, error) {
	d, err := e.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	m := &Message{
		Summary: d.Summary, History: record.Steps(d.History),
		Meta: record.DecodeMeta(d.Meta), FinalMeta: record.DecodeMeta(cmp.Or(d.FinalMeta, d.Meta)),
		Changed: d.Changed, Cut: d.KeptSize < d.FinalSize, FinalSize: d.FinalSize,
	}
	for name, value := range m.FinalMeta {
		value.Data = e.redactor(d.Channel).String(value.Data)
		m.FinalMeta[name] = value
	}
	if m.veil(ctx); !m.State.Waits() {
		return m, nil
	}
	q := e.queues[d.QueueID]
	if q == nil {
		m.WaitingReason = "Its queue is in none of this node's channel files."
		return m, nil
	}
	m.WaitingReason, err = q.messageWaits(ctx, &d.Summary)
	return m, unavailable(err)
}

// longestSecret is how far past a limit a body is read, so that the cut leaves no half of a secret.
const longestSecret = 16 << 10

// Body returns a message's body, or its first limit bytes if limit is above
// 0. It is exactly as received or, if final, as the message left or will
// resume, with secrets redacted.
func (e *Engine) Body(ctx context.Context, id string, final bool, limit int) ([]byte, error) {
	if err := needContent(ctx, "reading a body"); err != nil {
		return nil, err
	}
	d, err := e.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	if limit <= 0 || limit > math.MaxInt32/2 {
		limit = math.MaxInt32 / 2
	}
	body, err := e.db.Body(ctx, d.ID, final, int32(limit+longestSecret))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	if body == nil {
		return nil, refuse(ErrErased, "the body of message %d was erased when it was %s", d.ID, d.State)
	}
	if final && d.Changed {
		body = e.redactor(d.Channel).Bytes(body)
	}
	return body[:min(len(body), limit)], nil
}

func (e *Engine) redactor(channel string) *redact.Redactor {
	if c := e.channel(channel); c != nil {
		return c.Redactor
	}
	return nil
}
