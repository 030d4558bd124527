package repository

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// An Arrival is a message on its way into a queue.
type Arrival struct {
	TraceID    [16]byte
	ReceivedAt time.Time
	// Source is the name of the device that brought the message, if one did.
	Source string
	// Ahead says that the devices ahead of the queue are part of its way.
	Ahead bool
	// Parent is the message that handed this one over, and Hops counts the branches on its way.
	Parent int64
	Hops   int32
	// SourceID, Key, DedupKey and the values of Fields are labels: see [Label].
	SourceID string
	Key      string
	Fields   map[string]string
	// RememberUntil is how long SourceID makes another arrival a duplicate.
	RememberUntil time.Time
	// DedupKey, unless empty, is a business key that the message claims until DedupUntil.
	DedupKey   string
	DedupUntil time.Time
	Meta       string
	Body       []byte
	// Progress is what became of the message ahead of the queue.
	Progress
	// InDoubt says that an earlier try to store it may have been committed.
	InDoubt bool
}

// An Intake is what one commit puts in one queue, in order.
type Intake struct {
	Queue    QueueID
	Arrivals []*Arrival
	// Quota and ServerQuota must still hold afterwards, or the commit fails
	// with a [FullError]. Alone lets the arrivals in anyway where nothing waits.
	Quota, ServerQuota Quota
	Alone              bool
	// Stored is filled in by the commit.
	Stored Stored
}

// Stored is the result of an [Intake].
type Stored struct {
	// IDs has an id for each arrival: its own, or that of the copy stored before.
	IDs []int64
	// Fresh says of each arrival whether this commit stored it.
	Fresh []bool
	// Previous is the highest id that the queue held before. Whoever has read
	// up to it has missed nothing ahead of these.
	Previous int64
	// Revision is the queue's.
	Revision int64
}

// Store carries out an intake in one commit, and drops the arrivals whose
// source id it has seen. With successors, the intake is of one message that
// hands them over, and fails with [ErrStale] if that is stored already. After
// an error that this package does not name, the commit may have landed.
func (db *DB) Store(ctx context.Context, in *Intake, successors ...*Intake) error {
	if len(successors) == 0 && isBulk(in) {
		return refusal(db.storeBulk(ctx, in))
	}
	var batch pgx.Batch
	queueLocks(&batch, append([]*Intake{in}, successors...))
	db.queueStore(&batch, in, 0, len(successors) > 0)
	for _, next := range successors {
		db.queueStore(&batch, next, in.Queue, false)
	}
	return refusal(db.send(ctx, &batch))
}

// queueLocks takes the locks that the intakes need, in one order for all, ahead of any other lock.
func queueLocks(batch *pgx.Batch, intakes []*Intake) {
	if slices.ContainsFunc(intakes, func(in *Intake) bool { return in.ServerQuota.Applies() }) {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, 0)`, lockServerQuota)
	}
	queues := column(intakes, func(in *Intake) int32 { return int32(in.Queue) })
	slices.Sort(queues)
	for _, queue := range queues {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, $2)`, lockIntake, queue)
	}
}

// queueStore adds an intake's statements to a batch. A parentQueue makes that
// queue's last message the parent of arrivals that could not know its id.
func (db *DB) queueStore(batch *pgx.Batch, in *Intake, parentQueue QueueID, mustBeNew bool) {
	s := db.beginStore(batch, in)
	s.messages(parentQueue)
	s.send(batch, mustBeNew)
}

// An admission is an intake whose checks are in the batch, and whose statement lacks only the messages themselves.
type admission struct {
	*storing
	in *Intake
	// places has each arrival's place among the statement's rows.
	places []int
}

func (db *DB) beginStore(batch *pgx.Batch, in *Intake) admission {
	rows, places := distinct(in.Arrivals)
	queueDedupCheck(batch, in.Queue, rows)
	queueQuotaCheck(batch, in, rows)
	var held []string
	for _, a := range rows {
		if a.Holds {
			held = append(held, a.Key)
		}
	}
	if held != nil {
		batch.Queue(rereadSQL, int32(in.Queue), held)
	}
	s := newStoring(in.Queue, db.node, rows)
	s.sourceIDs()
	s.fields()
	s.progress()
	return admission{s, in, places}
}

// send adds the statement to the batch, and has its answer fill in the intake.
func (s admission) send(batch *pgx.Batch, mustBeNew bool) {
	all, stored, sql := s.in.Arrivals, &s.in.Stored, s.end(mustBeNew)
	batch.Queue(sql, s.args...).QueryRow(func(row pgx.Row) error {
		var ids []int64
		if err := row.Scan(&ids, &stored.Previous, &stored.Revision, nil, nil); err != nil {
			return err
		}
		stored.IDs, stored.Fresh = make([]int64, len(all)), make([]bool, len(all))
		for i, place := range s.places {
			id := ids[place]
			stored.IDs[i], stored.Fresh[i] = max(id, -id), id > 0 && s.rows[place] == all[i]
		}
		return nil
	})
}

func (a *Arrival) keptBody() []byte {
	if a.Erases {
		return nil
	}
	return a.Body
}

// distinct drops the arrivals that repeat an earlier one's source id, and
// gives the place of each arrival among those that remain.
func distinct(all []*Arrival) (rows []*Arrival, places []int) {
	type identity struct{ source, id string }
	seen := make(map[identity]int, len(all))
	rows, places = make([]*Arrival, 0, len(all)), make([]int, len(all))
	for i, a := range all {
		who := identity{a.Source, a.SourceID}
		place, known := seen[who]
		if !known || a.SourceID == "" {
			place = len(rows)
			seen[who], rows = place, append(rows, a)
		}
		places[i] = place
	}
	return rows, places
}

func encodeFields(fields map[string]string) string {
	if len(fields) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(fields) // a map of strings always encodes
	return string(encoded)
}
