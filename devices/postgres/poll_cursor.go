package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/schedule"
)

// A cursorPoller is a postgres-poll that has a cursor.
type cursorPoller struct{ *poller }

// Cursor implements [devices.CursorKeeper].
func (*cursorPoller) Cursor(state string) string { return poll.Decode[rereads](pollType, state).Cursor }

// ResetCursor implements [devices.CursorKeeper].
func (*cursorPoller) ResetCursor(state string, reset devices.CursorReset) (string, error) {
	if reset.Cursor != "" && !isCursorText(reset.Cursor) {
		return "", errors.New("this is not a cursor: " + cursorAdvice)
	}
	next, err := poll.Decode[rereads](pollType, state).Reset(reset)
	return next.Encode(), err
}

// Run implements [devices.Source].
func (p *cursorPoller) Run(ctx context.Context, emit devices.Emit) error {
	zone, err := schedule.LoadZone(p.CursorZone)
	if err != nil {
		return err
	}
	r := &cursorRun{poller: p.poller, emit: emit, zone: zone, progress: poll.NewProgress[rereads](pollType, p.env.State)}
	if p.Start == "now" && p.IsCron() {
		// Now must not become the time of the first poll, which may be days away. That poll reports any error.
		_, _ = p.runStep(ctx, func(ctx context.Context, conn *pgx.Conn, _ bool) (poll.Result, error) {
			return poll.Result{}, r.load(ctx, conn)
		}, false)
	}
	return r.progress.Run(ctx, p.Loop, p.connected(r.step))
}

// A cursorRun is one run of a [cursorPoller].
type cursorRun struct {
	*poller
	emit     devices.Emit
	progress *poll.Progress[rereads]
	// zone is that of the setting cursor_zone.
	zone *time.Location
	// cursor is the position of the progress.
	cursor  position
	horizon horizon
	// wantsMark is set from the start of a poll until it has looked for new rows.
	wantsMark bool
	// future is the highest value that the last poll has left out because it lies in the future, or "".
	future string
}

// step looks for new rows, unless there are some that are safe to read. Then it reads a page of those.
func (r *cursorRun) step(ctx context.Context, conn *pgx.Conn, due bool) (result poll.Result, err error) {
	r.wantsMark = r.wantsMark || due
	if err := r.load(ctx, conn); err != nil {
		return result, err
	}
	if !r.canRead() {
		if err := r.observe(ctx, conn); err != nil {
			// The horizon may have passed a transaction whose reread is not stored.
			r.horizon = horizon{}
			return result, err
		}
	}
	if r.canRead() {
		result.Found, err = r.readPage(ctx, conn)
	}
	result.More = r.canRead() || r.wantsMark || len(r.horizon.marks) > 0
	if !r.canRead() && !r.wantsMark && len(r.horizon.marks) > 0 {
		result.Delay = checkDelay(r.horizon.marks[0].settlesAt)
	}
	result.Waiting = r.waitingReason()
	return result, err
}

func (r *cursorRun) canRead() bool { return r.horizon.safe.isAfter(r.cursor) }

// checkDelay returns the wait until a mark is checked again. It grows while the mark's transactions stay open.
func checkDelay(settlesAt time.Time) time.Duration {
	wait := time.Until(settlesAt)
	if wait < 0 {
		wait = -wait / 2
	}
	return min(max(wait, 10*time.Millisecond), time.Second)
}

// load reads the stored cursor.
func (r *cursorRun) load(ctx context.Context, conn *pgx.Conn) error {
	changed, err := r.progress.Load(ctx)
	if err != nil {
		return err
	}
	if changed {
		r.horizon = horizon{}
		r.wantsMark = true
	}
	if err := r.progress.CheckOrigin(r.shape.origin); err != nil {
		return err
	}
	cursor, err := r.storedOrStart(ctx, conn)
	if err != nil {
		return err
	}
	r.progress.Origin = r.shape.origin
	return r.moveTo(ctx, cursor)
}

// storedOrStart returns the cursor. At the start and after a reset, the server first converts it to the column's type.
func (r *cursorRun) storedOrStart(ctx context.Context, conn *pgx.Conn) (position, error) {
	start := cmp.Or(r.progress.Cursor, r.Start)
	if r.progress.Origin != "" || start == "" {
		return parsePosition(r.shape.cursorOID, r.progress.Cursor)
	}
	if start == "now" {
		newest, _, err := r.newest(ctx, conn, position{})
		return newest, err
	}
	result := r.runStatement(ctx, conn, "SELECT $1", []uint32{r.shape.cursorOID}, start)
	if result.Err != nil {
		return position{}, fmt.Errorf("the cursor %s does not fit the column %s: %w", start, r.shape.cursor, explain(result.Err))
	}
	return parsePosition(r.shape.cursorOID, string(result.Rows[0][0]))
}

// moveTo stores a new cursor.
func (r *cursorRun) moveTo(ctx context.Context, cursor position) error {
	r.cursor = cursor
	r.progress.Cursor = cursor.text
	return r.progress.Save(ctx)
}

// parameter returns the query's $1 for a position.
func (r *cursorRun) parameter(p position) string {
	return cmp.Or(p.text, lowestValues[r.shape.parameterOID], lowestValues[r.shape.cursorOID])
}

// observe marks the newest row if a poll is due, and moves the horizon as far as the open transactions allow.
func (r *cursorRun) observe(ctx context.Context, conn *pgx.Conn) error {
	if r.wantsMark {
		if err := r.markNewest(ctx, conn); err != nil {
			return err
		}
		r.wantsMark = false
	}
	if len(r.horizon.marks) == 0 && len(r.progress.Extra) == 0 {
		return nil
	}
	now := time.Now()
	open, err := r.openSessions(ctx, conn)
	if err != nil {
		return err
	}
	waiting, due := r.progress.Extra.update(open)
	// Without a key, a row that has changed since the first read would not be known as a repeat.
	passed := r.horizon.advance(now, open, waiting.sessions(), len(r.shape.key) > 0)
	r.progress.Extra = waiting.with(passed, r.cursor.text)

	cursor := r.cursor
	for _, text := range due {
		after, err := parsePosition(r.shape.cursorOID, text)
		if err != nil {
			return err
		}
		cursor = earlier(cursor, after)
	}
	r.horizon.safe = later(r.horizon.safe, r.cursor)
	return r.moveTo(ctx, cursor)
}

// markNewest adds a mark, if the query has a row that is newer than all that were seen.
func (r *cursorRun) markNewest(ctx context.Context, conn *pgx.Conn) error {
	newest, future, err := r.newest(ctx, conn, later(r.cursor, r.horizon.highest()))
	if err != nil {
		return err
	}
	r.future = future
	if newest.text != "" {
		r.horizon.add(newest, time.Now().Add(r.Settle))
	}
	return nil
}

func (r *cursorRun) nullCursorError() error {
	return fmt.Errorf("the query gave a row whose cursor %[1]s is null: select only the rows with %[1]s > $1", r.shape.cursor)
}

func (r *cursorRun) notAfterError(got, parameter position) error {
	return fmt.Errorf("the query gave a row whose cursor %[1]s is %[2]s, which is not after %[3]s: select only the rows with %[1]s > $1",
		r.shape.cursor, got.text, r.parameter(parameter))
}

func (r *cursorRun) waitingReason() string {
	if blocker, ok := r.horizon.blocker(time.Now().Add(-time.Second)); ok {
		text := "New rows wait for an open transaction, which could still add an earlier row: " + blocker.label + "."
		if len(r.shape.key) == 0 {
			text += " Set id, and they wait for at most 10 seconds."
		}
		return text
	}
	if len(r.progress.Extra) > 0 {
		oldest := r.progress.Extra[0]
		return fmt.Sprintf("A long transaction is open: %s. When it ends, the rows after %s are checked for any that it has added.",
			oldest.Label, cmp.Or(oldest.After, "the start"))
	}
	if r.future != "" {
		text := fmt.Sprintf("A row waits because its %s is in the future: %s.", r.shape.cursor, r.future)
		if r.shape.cursorOID == pgtype.TimestampOID {
			text += " If the column is not in " + r.zone.String() + ", set cursor_zone."
		}
		return text
	}
	if r.shape.hasNulls {
		return fmt.Sprintf("The table has rows whose cursor %s is null. They are not read until they get a value.", r.shape.cursor)
	}
	return ""
}
