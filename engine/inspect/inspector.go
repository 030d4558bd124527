package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// An Inspector answers questions about channels, queues and messages, as one role may see them.
type Inspector struct {
	db      *repository.DB
	options engine.Options
	// snapshot returns the channels that the node runs now.
	snapshot func() *engine.Snapshot
	policy   policy
	// trials has an entry for each expression that is being tried.
	trials chan struct{}
}

// New returns an inspector that shows what a viewer may see. [Inspector.As] gives one for another role.
func New(db *repository.DB, options engine.Options, snapshot func() *engine.Snapshot) *Inspector {
	return &Inspector{db: db, options: options, snapshot: snapshot, trials: make(chan struct{}, maxTrials)}
}

// As returns an inspector that shows what the role may see.
func (in *Inspector) As(role account.Role) *Inspector {
	other := *in
	other.policy = policy{role: role}
	return &other
}

// Noting returns an inspector that adds the messages that it shows to the notes, which may be nil.
func (in *Inspector) Noting(notes *audit.Notes) *Inspector {
	other := *in
	other.policy.notes = notes
	return &other
}

// OpenAlerts lists the alerts that are open on any node, the newest first. It reads one small table.
func (in *Inspector) OpenAlerts(ctx context.Context) ([]telemetry.Alert, error) {
	alerts, err := monitor.OpenAlerts(ctx, in.db)
	return alerts, errs.Database(err)
}

// StuckNotices lists the destinations whose next notice has failed, or has found no node to try it.
func (in *Inspector) StuckNotices(ctx context.Context) ([]telemetry.Notice, error) {
	notices, err := monitor.Notices(ctx, in.db)
	var stuck []telemetry.Notice
	for _, n := range notices {
		switch {
		case n.Failure != "":
			n.Failure = in.policy.systemCause(n.Failure)
		case n.Due && time.Since(n.CreatedAt) > time.Minute:
			n.Failure = "no node has tried it; its destination is busy, or is no longer in a channel file"
		default:
			continue
		}
		stuck = append(stuck, n)
	}
	slices.SortFunc(stuck, func(a, b telemetry.Notice) int { return cmp.Compare(a.ID, b.ID) })
	return stuck, errs.Database(err)
}
