package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
)

// outboxKind names the stored state of an outbox, which is not that of a cursor.
const outboxKind = pollType + " outbox"

// An outboxPoller is a postgres-poll that removes the rows it has stored.
type outboxPoller struct{ *poller }

// An outboxState tells a row that is read again after a crash from one that has been put back into the outbox.
// Intake drops only the first, because a message's origin has the number of the page that first read its row.
type outboxState struct {
	Pages int64 `json:"pages"`
	// Unfinished has the rows that may be stored and are not yet removed, by their digests, with the number of their page.
	Unfinished map[string]int64 `json:"unfinished,omitempty"`
}

// Run implements [devices.Source].
func (p *outboxPoller) Run(ctx context.Context, emit devices.Emit) error {
	r := &outboxRun{poller: p.poller, emit: emit, progress: poll.NewProgress[outboxState](outboxKind, p.env.State)}
	return r.progress.Run(ctx, p.Loop, p.connected(r.step))
}

// An outboxRun is one run of an [outboxPoller].
type outboxRun struct {
	*poller
	emit     devices.Emit
	progress *poll.Progress[outboxState]
}

// An outboxPage is one read of the query.
type outboxPage struct {
	rowBatch
	rows []outboxRow
	// isCut is true if the outbox may have more rows.
	isCut bool
}

type outboxRow struct {
	row
	digest string
}

// step stores a page and removes its rows, in one transaction. If someone changes a row meanwhile, the
// isolation level makes the removal fail. The next step then stores the row's new content too.
func (r *outboxRun) step(ctx context.Context, conn *pgx.Conn, _ bool) (result poll.Result, err error) {
	if _, err := r.progress.Load(ctx); err != nil {
		return result, err
	}
	hold, err := r.env.Memory.Take(ctx, devices.MB)
	if err != nil {
		return result, err
	}
	defer hold.Release()
	// The time-out frees the rows if this node freezes. The pool drops a connection whose transaction is still open.
	if err := r.exec(ctx, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = '2min'"); err != nil {
		return result, err
	}
	result, err = r.movePage(ctx, conn, hold)
	if hasCode(err, "40001") || hasCode(err, "40P01") {
		return poll.Result{Found: result.Found, More: true, Delay: 10 * time.Millisecond}, r.exec(ctx, conn, "ROLLBACK")
	}
	return result, err
}

// movePage does the work of a step, and commits its transaction.
func (r *outboxRun) movePage(ctx context.Context, conn *pgx.Conn, hold devices.Hold) (result poll.Result, err error) {
	p, err := r.read(ctx, conn)
	if err != nil {
		return result, err
	}
	storing, cancel := context.WithTimeout(ctx, maxOpenWait)
	defer cancel()
	r.markUnfinished(p)
	if err := r.progress.Save(storing); err != nil {
		return result, queueError{err}
	}
	var storeErr error
	result.Found, storeErr = p.store(storing, r.emit, hold)

	var ids []string
	for _, row := range p.rows {
		switch {
		case !row.Stored:
		case row.mustStay():
			result.Waiting = "A row stays in the outbox, and has an errored message: " + row.Fault + "."
		default:
			ids = append(ids, row.key)
		}
	}
	removed := &removal{poller: r.poller, conn: conn, refused: map[string]error{}}
	if err := removed.run(ctx, ids); err != nil {
		return result, err
	}
	if err := r.exec(ctx, conn, "COMMIT"); err != nil {
		return result, err
	}
	for _, row := range p.rows {
		refusal := removed.refused[row.key]
		result.Problem = cmp.Or(result.Problem, refusal)
		if row.Stored && !row.mustStay() && refusal == nil {
			delete(r.progress.Extra.Unfinished, row.digest)
		}
	}
	if err := r.progress.Save(ctx); err != nil {
		return result, err
	}
	if storeErr == nil && p.isCut && len(ids) == len(removed.refused) {
		cause := cmp.Or(result.Problem, errors.New("their errored messages say why"))
		return result, fmt.Errorf("the page is full of rows that stay in the outbox, so fix or delete them: %w", cause)
	}
	result.More = p.isCut
	return result, storeErr
}

// mustStay reports whether after_store cannot name the row, or would remove the only copy of its content.
func (r outboxRow) mustStay() bool { return r.key == "" || r.Body == nil }

func (r *outboxRun) read(ctx context.Context, conn *pgx.Conn) (*outboxPage, error) {
	p := new(outboxPage)
	seen := map[string]bool{}
	err := r.readRows(ctx, conn, r.query.page, nil, func(next row) error {
		if next.key != "" && seen[next.key] {
			return fmt.Errorf("the query gave two rows whose column %s is %.60q: after_store could remove a row that is not stored, so id must be unique", r.ID, next.key)
		}
		seen[next.key] = true
		digest := poll.Digest([]byte(next.key + "/" + next.digest()))
		next.SourceID = next.key
		if next.key == "" {
			next.SourceID = digest
			next.Fault = fmt.Sprintf("the row has no id: its column %s is null or empty", r.ID)
		}
		p.rows = append(p.rows, outboxRow{next, digest})
		p.add(next.Item)
		p.isCut = p.isFull() || len(p.rows) == r.query.limit
		if p.isCut {
			return errEnough
		}
		return nil
	})
	return p, err
}

// markUnfinished notes the page's rows in the state, and gives them their origins.
func (r *outboxRun) markUnfinished(p *outboxPage) {
	state := &r.progress.Extra
	before := state.Unfinished
	number := state.Pages + 1
	state.Unfinished = map[string]int64{}
	if p.isCut {
		// Otherwise the page shows that the other rows are gone.
		maps.Copy(state.Unfinished, before)
	}
	for _, row := range p.rows {
		first, known := before[row.digest]
		if !known {
			first = number
			state.Pages = number
		}
		state.Unfinished[row.digest] = first
		row.Origin = devices.Origin{Name: "page " + strconv.FormatInt(first, 10)}
		if known || row.mustStay() {
			row.RememberFor = poll.LongMemory
		}
	}
}
