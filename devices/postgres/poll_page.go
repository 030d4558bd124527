package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
)

// A page is one read of the query. The rows with one cursor value are a group. A LIMIT can
// cut the last group, so the cursor moves only to a group that is known to be complete.
type page struct {
	*cursorRun
	hold  devices.Hold
	batch rowBatch
	// rows counts those that are within the horizon, and found the new messages among them.
	rows, found int
	// complete is the value of the last complete group, and completeItems counts the batch's items up to its end.
	complete      position
	completeItems int
	// group is the value of the last row, and ids counts the source ids in its group.
	group position
	ids   map[string]int
}

// readPage stores the next page, and moves the cursor. It returns how many messages are new.
func (r *cursorRun) readPage(ctx context.Context, conn *pgx.Conn) (found int, err error) {
	hold, err := r.env.Memory.Take(ctx, devices.MB)
	if err != nil {
		return 0, err
	}
	defer hold.Release()

	p := &page{cursorRun: r, hold: hold}
	if err := p.read(ctx, conn, r.query.page); err != nil {
		return p.found, err
	}
	end := p.complete
	switch {
	case p.rows < r.query.limit:
		end = r.horizon.safe
	case p.complete.isAfter(r.cursor):
		// The next page begins with the last group.
		p.batch.items = p.batch.items[:p.completeItems]
	default:
		// One group fills the page, so read that group without the limit.
		end = p.group
		p = &page{cursorRun: r, hold: hold, found: p.found}
		wholeGroup := fmt.Sprintf("SELECT * FROM (%s) q WHERE %s = $2", r.query.ordered, column(r.shape.cursor))
		if err := p.read(ctx, conn, wholeGroup, end.text); err != nil {
			return p.found, err
		}
	}
	if err := p.store(ctx); err != nil {
		return p.found, err
	}
	return p.found, r.moveTo(ctx, end)
}

// read runs a query whose $1 is the cursor. It stores the batch whenever that is full.
func (p *page) read(ctx context.Context, conn *pgx.Conn, sql string, moreParams ...string) error {
	params := append([]string{p.parameter(p.cursor)}, moreParams...)
	origin := p.progress.MessageOrigin(p.shape.origin)
	return p.readRows(ctx, conn, sql, params, func(next row) error {
		next.Origin = origin
		if err := p.add(next); err != nil || !p.batch.isFull() {
			return err
		}
		storing, cancel := context.WithTimeout(ctx, maxOpenWait)
		defer cancel()
		return p.store(storing)
	})
}

// add checks a row's cursor, and adds the row to the batch.
func (p *page) add(next row) error {
	if next.cursor == nil {
		return p.nullCursorError()
	}
	at, err := parsePosition(p.shape.cursorOID, *next.cursor)
	switch {
	case err != nil:
		return err
	case at.isAfter(p.horizon.safe):
		return errEnough
	case !at.isAfter(p.cursor):
		return p.notAfterError(at, p.cursor)
	case p.group.isAfter(at):
		return fmt.Errorf("the query gave the cursor %[1]s %[2]s after %[3]s: end it with ORDER BY %[1]s", p.shape.cursor, at.text, p.group.text)
	case at.isAfter(p.group):
		p.complete = p.group
		p.completeItems = len(p.batch.items)
		p.group = at
		p.ids = map[string]int{}
	}
	next.SourceID = p.sourceID(next)
	if len(p.progress.Extra) > 0 {
		next.RememberFor = poll.LongMemory
	}
	p.rows++
	p.batch.add(next.Item)
	return nil
}

// sourceID identifies a row of the current group. A row whose cursor has changed is a new message.
func (p *page) sourceID(next row) string {
	id := next.key
	if id == "" {
		id = p.group.text + "/" + next.digest()
	} else if !slices.Contains(p.shape.key, p.shape.cursor) {
		id += "@" + p.group.text
	}
	// A join can give several rows with one id, and a table without a key can have equal rows.
	p.ids[id]++
	if n := p.ids[id]; n > 1 {
		id += "/" + strconv.Itoa(n)
	}
	return id
}

func (p *page) store(ctx context.Context) error {
	found, err := p.batch.store(ctx, p.emit, p.hold)
	p.found += found
	p.batch = rowBatch{}
	p.completeItems = 0
	return err
}
