package repository

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Request is an operator's action on some of a queue's messages.
type Request struct {
	Action Action `json:"action"`
	// FromTop makes a requeue or a move start again from the message as received.
	FromTop bool `json:"from_top,omitempty"`
	// Next makes a requeue take only errors at a removed device, and Continuations has
	// the resume point that replaces each such device's. It is worked out for each step.
	Next          bool              `json:"next,omitempty"`
	Continuations map[string]string `json:"-"`
	// Erases makes a shelve or a move erase the bodies that it leaves.
	Erases bool `json:"erases,omitempty"`
	// Waiting makes a move or a purge take waiting messages too. Each step then needs a queue that no living node has.
	Waiting bool `json:"waiting,omitempty"`
	// To is the queue that a copy or a move goes to, as channel/queue.
	To string `json:"to,omitempty"`
	// ToID is that queue, whatever it is called later.
	ToID QueueID `json:"to_id,omitempty"`
	// IDs, in rising order, name the messages. Without any, Filter picks them.
	IDs    []int64 `json:"ids,omitempty"`
	Filter Filter  `json:"filter,omitzero"`
	// AsOf, unless zero, leaves out what was settled later.
	AsOf time.Time `json:"as_of,omitzero"`
	// Limit, unless 0, ends the job when it has acted on so many.
	Limit int64 `json:"limit,omitempty"`
	// PerSecond, unless 0, is the pace.
	PerSecond float64 `json:"per_second,omitempty"`
	// Expected is the count that was made beforehand.
	Expected Expected `json:"expected,omitzero"`
	By       string   `json:"by"`
	Note     string   `json:"note,omitempty"`
	// Entry is appended to the history of each message.
	Entry string `json:"entry"`
}

// Expected is how many messages a request picks.
type Expected struct {
	Count int64 `json:"count"`
	// AtLeast says that the counting stopped before the end.
	AtLeast bool `json:"at_least,omitempty"`
}

// A Job is a stored request and its progress. It acts on a message at most
// once, in arrival order, and on a settled one only if it was settled before the job was made.
type Job struct {
	ID             int64
	QueueID        QueueID
	Channel, Queue string
	Request
	CreatedAt time.Time
	// FinishedAt is zero while the job runs.
	FinishedAt time.Time
	// CancelledBy is who ended the job early, if anyone did.
	CancelledBy *string
	// Obstacle says what a running job is waiting for, if anything.
	Obstacle string
	// Done counts the messages acted on, and Skipped those picked but not fit for the action.
	Done, Skipped int64
	// Tried is the message that a job with a limit of 1 acted on, as it stands now. [DB.Job] fills it in.
	Tried *Summary

	// Ending has the final counts if the step that was last tried ends the job.
	Ending *Ending

	// last is the highest id of the latest step that acted on anything.
	cursor, last int64
	claimedAt    time.Time
}

// An Ending is how many messages a job has acted on and skipped in all.
type Ending struct{ Done, Skipped int64 }

// State is running, done or cancelled.
func (j Job) State() string {
	switch {
	case j.FinishedAt.IsZero():
		return "running"
	case j.CancelledBy != nil:
		return "cancelled"
	}
	return "done"
}

const (
	jobColumns = `j.id, j.queue_id, q.channel, q.name, j.request, j.created_at, j.finished_at, j.cancelled_by, j.obstacle,
		j.done, j.skipped, j.cursor, j.last_id, now()`
	jobQueue = ` j, LATERAL (SELECT channel, name FROM sluice.queue WHERE id = j.queue_id OFFSET 0) q `
	jobSQL   = `SELECT ` + jobColumns + ` FROM sluice.job` + jobQueue
)

func scanJob(row pgx.Row) (j Job, err error) {
	var request []byte
	var finished *time.Time
	if err := row.Scan(&j.ID, &j.QueueID, &j.Channel, &j.Queue, &request, &j.CreatedAt, &finished, &j.CancelledBy, &j.Obstacle,
		&j.Done, &j.Skipped, &j.cursor, &j.last, &j.claimedAt); err != nil {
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
	if err == nil && !bytes.Equal(job.essence(), r.essence()) {
		return job, ErrTokenUsed
	}
	return job, err
}

// essence is the same for requests that do the same to the same messages.
func (r Request) essence() []byte {
	encoded, _ := json.Marshal(Request{Action: r.Action, FromTop: r.FromTop, Next: r.Next, To: r.To, IDs: r.IDs, Filter: r.Filter.stored(), Limit: r.Limit}) // it has been encoded before
	return encoded
}

// Job returns one job, or [ErrNotFound].
func (db *DB) Job(ctx context.Context, id int64) (Job, error) {
	job, err := scanJob(db.desk.QueryRow(ctx, jobSQL+`WHERE j.id = $1`, id))
	if err != nil || job.Limit != 1 || job.Done == 0 {
		return job, err
	}
	tried, err := db.Summaries(ctx, []QueueID{job.QueueID}, []int64{job.last})
	if len(tried) == 1 {
		job.Tried = &tried[0]
	}
	return job, err
}

// Jobs returns the newest jobs below an id, or of all if that is 0.
func (db *DB) Jobs(ctx context.Context, below int64, limit int, onlyRunning bool) ([]Job, error) {
	if below == 0 {
		below = math.MaxInt64
	}
	running := ""
	if onlyRunning {
		running = `AND j.finished_at IS NULL`
	}
	rows, _ := db.desk.Query(ctx, jobSQL+`WHERE j.id < $1 `+running+` ORDER BY j.id DESC LIMIT $2`, below, limit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (Job, error) { return scanJob(row) })
}

// CancelJob ends a job if it still runs. No step of it commits afterwards.
func (db *DB) CancelJob(ctx context.Context, id int64, by string) error {
	return db.desk.exec(ctx, `UPDATE sluice.job SET finished_at = now(), cancelled_by = $2, obstacle = '' WHERE id = $1 AND finished_at IS NULL`, id, text(by))
}

// Now returns the time by the clock that dates outcomes.
func (db *DB) Now(ctx context.Context) (now time.Time, err error) {
	err = db.desk.QueryRow(ctx, `SELECT now()`).Scan(&now)
	return now, err
}
