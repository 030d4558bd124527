package operate

import (
	"context"
	"log/slog"
	"slices"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
)

// An Operator changes channels, queues and messages. It reads them through its inspector, as one role may see them.
// It does not check that the role may make a change: the caller does.
type Operator struct {
	*inspect.Inspector
	engine *engine.Engine
	db     *repository.DB
	// imports has an entry for each import that is under way.
	imports chan struct{}
	// jobAdded wakes this node's [JobRunner].
	jobAdded chan struct{}
}

// New returns an operator that reads what a viewer may see. [Operator.As] gives one for another role.
func New(e *engine.Engine, db *repository.DB) *Operator {
	return &Operator{
		Inspector: inspect.New(db, e.Options(), e.Snapshot),
		engine:    e,
		db:        db,
		imports:   make(chan struct{}, maxImports),
		jobAdded:  make(chan struct{}, 1),
	}
}

// As returns an operator that reads what the role may see.
func (o *Operator) As(role account.Role) *Operator {
	other := *o
	other.Inspector = o.Inspector.As(role)
	return &other
}

// Noting returns an operator that adds the messages that it shows to the notes, which may be nil. Its changes are
// added to the notes in their context.
func (o *Operator) Noting(notes *audit.Notes) *Operator {
	other := *o
	other.Inspector = o.Inspector.Noting(notes)
	return &other
}

// A Queue changes one queue, which may be orphaned.
type Queue struct {
	*inspect.Queue
	operator *Operator
	engine   *engine.Engine
	db       *repository.DB
}

// Queue returns a queue of a loaded channel.
func (o *Operator) Queue(channel, name string) (*Queue, error) {
	return o.wrap(o.Inspector.Queue(channel, name))
}

// FindQueue is [Operator.Queue] that also finds an orphaned queue.
func (o *Operator) FindQueue(ctx context.Context, channel, name string) (*Queue, error) {
	return o.wrap(o.Inspector.FindQueue(ctx, channel, name))
}

func (o *Operator) wrap(q *inspect.Queue, err error) (*Queue, error) {
	if err != nil {
		return nil, err
	}
	return &Queue{Queue: q, operator: o, engine: o.engine, db: o.db}, nil
}

// erases reports whether the queue keeps no body of a message in the state.
func (q *Queue) erases(state record.State) bool {
	return slices.Contains(q.Config().DeleteBodyOn, string(state))
}

// ShelvingErases reports whether a shelve or a skip erases a message's body, so that it can never be requeued.
func (q *Queue) ShelvingErases() bool { return q.erases(record.Shelved) }

// ErrorsHold reports whether an error stops the later messages of its key.
func (q *Queue) ErrorsHold() bool { return q.Config().OnError == config.OnErrorHold }

// ErroringErases reports whether the queue keeps no body of an errored message.
func (q *Queue) ErroringErases() bool { return q.erases(record.Errored) }

// logSuccess logs what an operation has done, unless it failed with err, and returns err.
func logSuccess(log *slog.Logger, err error, text, kind string, attributes ...any) error {
	if err == nil {
		log.Info(text, append([]any{"event", kind}, attributes...)...)
	}
	return err
}
