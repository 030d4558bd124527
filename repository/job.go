package repository

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Request is an operator's action on some of a queue's settled messages.
type Request struct {
	Action Action `json:"action"`
	// FromTop makes a requeue start again from the message as received.
	FromTop bool `json:"from_top,omitempty"`
	// Erases makes a shelve erase the bodies.
	Erases bool `json:"erases,omitempty"`
	// IDs, in rising order, name the messages. Without any, Filter picks them.
	IDs    []int64 `json:"ids,omitempty"`
	Filter Filter  `json:"filter,omitzero"`
	By     string  `json:"by"`
	// Entry is appended to the history of each message.
	Entry string `json:"entry"`
}

// A Job is a stored request and its progress. It acts on a message at most
// once, in arrival order, and only if that was settled before the job was made.
type Job struct {
	ID             int64
	QueueID        QueueID
	Channel, Queue string
	Request
	CreatedAt time.Time
	// FinishedAt is zero while the job runs.
	FinishedAt time.Time
	// Done counts the messages acted on, and Skipped those picked but not fit for the action.
	Done, Skipped int64
	cursor        int64
}

const jobStep = 500

const jobSQL = `
	SELECT j.id, j.queue_id, q.channel, q.name, j.request, j.created_at, j.finished_at, j.done, j.skipped, j.cursor
	FROM sluice.job j JOIN sluice.queue q ON q.id = j.queue_id `

func scanJob(row pgx.Row) (j Job, err error) {
	var request []byte
	var finished *time.Time
	if err := row.Scan(&j.ID, &j.QueueID, &j.Channel, &j.Queue, &request, &j.CreatedAt, &finished, &j.Done, &j.Skipped, &j.cursor); err != nil {
		return j, found(err)
	}
	j.FinishedAt = zeroTime(finished)
	err = json.Unmarshal(request, &j.Request)
	return j, err
}

// ErrTokenUsed says that a job's token was given before, with another request.
var ErrTokenUsed = errors.New("the token belongs to another request")

// AddJob stores a request. A token that the queue has seen before gives the
// job that it made then, so a request that is sent twice is done once.
func (db *DB) AddJob(ctx context.Context, queue QueueID, r Request, token string) (Job, error) {
	r.Filter = r.Filter.stored()
	request, err := json.Marshal(r)
	if err != nil {
		return Job{}, err
	}
	var id int64
	err = db.desk.QueryRow(ctx, `
		INSERT INTO sluice.job (queue_id, token, request) VALUES ($1, nullif($2, ''), $3)
		ON CONFLICT (queue_id, token) DO UPDATE SET token = excluded.token RETURNING id`,
		int32(queue), Label(token), string(request)).Scan(&id)
	if err != nil {
		return Job{}, err
	}
	job, err := db.Job(ctx, id)
	if err == nil && !job.same(r) {
		return job, ErrTokenUsed
	}
	return job, err
}

// same reports whether two requests do the same to the same messages.
func (r Request) same(other Request) bool {
	return r.Action == other.Action && r.FromTop == other.FromTop && slices.Equal(r.IDs, other.IDs) && r.Filter.same(other.Filter)
}

// Job returns one job, or [ErrNotFound].
func (db *DB) Job(ctx context.Context, id int64) (Job, error) {
	return scanJob(db.desk.QueryRow(ctx, jobSQL+`WHERE j.id = $1`, id))
}

// A Step is a piece of a job that has been committed.
type Step struct {
	Queue QueueID
	// Revision is the queue's after the step, or 0 if its owner has nothing to hear.
	Revision int64
}

// A Scrub takes out of a history and a reason whatever could repeat the message's body.
type Scrub func(history, reason string) (string, string)

// StepJob takes the oldest open job that no other node is at one step
// further. ok is false if there is none.
func (db *DB) StepJob(ctx context.Context, scrub Scrub) (step Step, ok bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	err = pgx.BeginFunc(ctx, db.work, func(tx pgx.Tx) error {
		job, err := scanJob(tx.QueryRow(ctx, jobSQL+`WHERE j.finished_at IS NULL ORDER BY j.id LIMIT 1 FOR UPDATE OF j SKIP LOCKED`))
		if err != nil {
			return err
		}
		ids, cursor, err := job.next(ctx, tx)
		if err != nil {
			return err
		}
		done, revision, err := act(ctx, tx, job, ids)
		if err == nil && job.Erases {
			err = eraseShelved(ctx, tx, job.QueueID, ids, scrub)
		}
		if err != nil {
			return err
		}
		step = Step{job.QueueID, revision}
		_, err = tx.Exec(ctx, `
			UPDATE sluice.job SET cursor = $2, done = done + $3, skipped = skipped + $4,
				finished_at = CASE WHEN $2::bigint = 0 THEN now() END WHERE id = $1`, job.ID, cursor, done, len(ids)-done)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return step, false, nil
	}
	return step, err == nil, err
}

// next returns the ids for the job's next step, and the cursor after it, which is 0 at the end.
func (j Job) next(ctx context.Context, tx pgx.Tx) (ids []int64, cursor int64, err error) {
	if j.IDs == nil {
		f, err := scan(ctx, tx, j.QueueID, Scan{Filter: j.Filter, OldestFirst: true, Cursor: j.cursor, Limit: jobStep})
		// What arrived after the job was made is none of its business, and would keep it from ever ending.
		if late := slices.IndexFunc(f.Messages, func(m Summary) bool { return m.ReceivedAt.After(j.CreatedAt.Add(clockSlack)) }); late >= 0 {
			f.Messages, f.Cursor = f.Messages[:late], 0
		}
		return column(f.Messages, func(m Summary) int64 { return m.ID }), f.Cursor, err
	}
	start, _ := slices.BinarySearch(j.IDs, j.cursor+1)
	if ids = j.IDs[start:]; len(ids) > jobStep {
		return ids[:jobStep], ids[jobStep-1], nil
	}
	return ids, 0, nil
}

// clockSlack allows for a node's clock, which dates arrivals, being ahead of the database's.
const clockSlack = time.Minute
