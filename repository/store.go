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
	// Copies is how many times cycles of branches have multiplied the message, or 0.
	Copies int32
	// Rule is the one that gave the message its Key.
	Rule OrderRule
	// Restricted says that only administrators may read the message as it is received.
	Restricted bool
	// SourceID, Key, DedupKey and the values of Fields are labels: see [Label].
	SourceID string
	Key      string
	Fields   map[string]string
	// Origin is the place that SourceID belongs to.
	Origin Origin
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
		return db.confirmDuplicates(ctx, in, refusal(db.storeBulk(ctx, in)))
	}
	var batch pgx.Batch
	queueLocks(&batch, append([]*Intake{in}, successors...))
	db.queueStore(&batch, in, 0, len(successors) > 0)
	for _, next := range successors {
		db.queueStore(&batch, next, in.Queue, false)
	}
	return db.confirmDuplicates(ctx, in, refusal(db.send(ctx, &batch)))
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
	rows, places := distinct(in.Arrivals)
	queueChecks(batch, in, rows)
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
	s.ids()
	s.messages(parentQueue)
	s.sourceIDs()
	s.fields()
	s.progress()
	sql := s.end(mustBeNew)
	batch.Queue(sql, s.args...).QueryRow(func(row pgx.Row) error {
		var ids []int64
		if err := row.Scan(&ids, &in.Stored.Previous, &in.Stored.Revision, nil, nil); err != nil {
			return err
		}
		in.note(rows, places, ids)
		return nil
	})
}

func queueChecks(batch *pgx.Batch, in *Intake, rows []*Arrival) {
	queueDedupCheck(batch, in.Queue, rows)
	queueQuotaCheck(batch, in, rows)
}

// note fills in the ids of an intake, from those of its [distinct] rows. A negative one is an earlier copy's.
func (in *Intake) note(rows []*Arrival, places []int, ids []int64) {
	stored := &in.Stored
	stored.IDs, stored.Fresh = make([]int64, len(places)), make([]bool, len(places))
	for i, place := range places {
		id := ids[place]
		stored.IDs[i], stored.Fresh[i] = max(id, -id), id > 0 && rows[place] == in.Arrivals[i]
	}
}

// Untouched reports whether the message is to wait as it came, with no resume point or history.
func (a *Arrival) Untouched() bool {
	return a.State == Queued && a.Device == "" && a.History == "" && a.Progress.Meta == "" && a.Progress.Body == nil && !a.Erases && !a.FinalRestricted
}

// scope returns the source under which the arrival's id is remembered.
func (a *Arrival) scope() string { return a.Origin.scope(a.Source) }

// keptMeta follows the rule of [eraseSQL].
func (a *Arrival) keptMeta() string {
	if a.Erases && !a.Ahead {
		return "{}"
	}
	return a.Meta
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
		who := identity{a.scope(), a.SourceID}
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
