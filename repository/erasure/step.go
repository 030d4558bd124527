package erasure

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// maxRounds is how often an erasure removes messages. Without a limit, a person whose messages keep arriving would keep it running.
	maxRounds = 3
	// waitPause is the time between two steps of an erasure that waits for a node, and failurePause that after a failed step.
	waitPause    = 100 * time.Millisecond
	failurePause = 2 * time.Second
)

// A phase is a part of an erasure. The values are stored.
type phase string

// The phases, in their order.
const (
	matching         phase = ""
	findingLonger    phase = "longer"
	findingRelatives phase = "relatives"
	scrubbingEarly   phase = "early"
	removing         phase = "remove"
	awaitingAttempts phase = "attempts"
	awaitingEvents   phase = "events"
	scanningMessages phase = "messages"
	scrubbingTables  phase = "tables"
	finished         phase = "finished"
)

func (p phase) activity() string {
	switch p {
	case matching, findingLonger, findingRelatives:
		return "finding the messages"
	case scrubbingEarly, removing:
		return "removing the messages"
	case awaitingAttempts:
		return "waiting for attempts in flight to end"
	case awaitingEvents:
		return "waiting for every node to store its events"
	case scanningMessages:
		return "looking for the value in all other messages"
	}
	return "removing the value from keys and logs"
}

// A position says where an erasure's next step begins.
type position struct {
	// Round counts the completed passes through all phases.
	Round int   `json:"round,omitempty"`
	Phase phase `json:"phase,omitempty"`
	// Scans says that this round reads all other messages.
	Scans bool `json:"scans,omitempty"`
	// After is the last message that the phase has read.
	After address `json:"after,omitzero"`
	// Rule names the rule that is being applied, and Block is the next block of its table.
	Rule  string `json:"rule,omitempty"`
	Block int64  `json:"block,omitempty"`
}

// A run is an erasure inside the transaction of one step.
type run struct {
	Request
	id      int64
	tx      pgx.Tx
	matcher mention.Matcher
	at      position
	result  record.ErasureResult
	// pause is how long the next step must wait.
	pause time.Duration
}

// begin moves on to the start of a phase.
func (r *run) begin(next phase) { r.at = position{Round: r.at.Round, Scans: r.at.Scans, Phase: next} }

// A StepResult says what [Step] has done.
type StepResult struct {
	// Erasure is the id of the erasure that has advanced, or 0 if none was due.
	Erasure int64
	// Finished says that this was its last step.
	Finished bool
}

// Step takes the next step of the erasure that has been due the longest. If that fails, the erasure is tried again later.
func Step(ctx context.Context, db *repository.DB) (StepResult, error) {
	var r run
	err := pgx.BeginFunc(ctx, db.Work, func(tx pgx.Tx) error {
		r.tx = tx
		err := tx.QueryRow(ctx, `
			SELECT id, field, value, spellings, others, waiting, asked_by, audit_entry, position, result FROM sluice.erasure
			WHERE finished_at IS NULL AND due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED`,
		).Scan(&r.id, &r.Field, &r.folded, &r.spellings, &r.others, &r.Waiting, &r.By, &r.AuditEntry, &r.at, &r.result)
		if err != nil {
			return err
		}
		r.matcher = r.newMatcher()
		if err := r.advance(ctx); err != nil {
			return err
		}
		return r.save(ctx)
	})
	switch {
	case err == nil:
		return StepResult{Erasure: r.id, Finished: r.at.Phase == finished}, nil
	case r.id == 0 && errors.Is(err, pgx.ErrNoRows):
		return StepResult{}, nil
	case r.id == 0:
		return StepResult{}, err
	case errors.Is(err, repository.ErrStale):
		return StepResult{Erasure: r.id}, nil // a row changed under the step, so the next step reads it again
	}
	_, postponeErr := db.Work.Exec(ctx, `UPDATE sluice.erasure SET obstacle = $2, due_at = now() + $3 WHERE id = $1 AND finished_at IS NULL`,
		r.id, "the database did not take the last step, which will be tried again", failurePause)
	return StepResult{}, errors.Join(err, postponeErr)
}

func (r *run) advance(ctx context.Context) error {
	switch r.at.Phase {
	case matching:
		return r.addMatches(ctx)
	case findingLonger:
		return r.addLongerValues(ctx)
	case findingRelatives:
		return r.findOrFinish(ctx)
	case scrubbingEarly:
		return r.scrubNext(ctx, earlyRules, removing)
	case removing:
		return r.removeNext(ctx)
	case awaitingAttempts:
		return r.awaitAttempts(ctx)
	case awaitingEvents:
		return r.awaitEvents(ctx)
	case scanningMessages:
		return r.scanMessages(ctx)
	}
	if r.at.Rule == "" {
		// This pass sees every row, so its report replaces any earlier one.
		r.result.Kept = nil
		r.result.Doubtful = nil
		r.result.SharedIDs = 0
	}
	if err := r.scrubNext(ctx, allRules, matching); err != nil || r.at.Phase != matching {
		return err
	}
	return r.beginRound(ctx)
}

// beginRound makes the erasure look again at the relatives of all its messages, and at those that it has left.
func (r *run) beginRound(ctx context.Context) error {
	r.at.Round++
	_, err := r.tx.Exec(ctx, `
		UPDATE sluice.erasure_item SET searched = false, searched_until = '-infinity', handled = erased_as IS NOT NULL
		WHERE erasure_id = $1 AND NOT spared`, r.id)
	return err
}

// findOrFinish adds more relatives. When all are found, it starts their removal or, if there is nothing to remove any more, finishes.
func (r *run) findOrFinish(ctx context.Context) error {
	more, err := r.addRelatives(ctx)
	if err != nil || more {
		return err
	}
	expected, err := r.count(ctx, true)
	if err != nil {
		return err
	}
	done, err := r.count(ctx, false)
	if err != nil {
		return err
	}
	hasWork := expected.Total() != done.Total()
	if r.at.Round == 0 || (hasWork && r.at.Round < maxRounds) {
		r.beginRemoval()
		return nil
	}
	r.result.Counts = done.Counts
	r.begin(finished)
	return r.noteLimits(ctx)
}

// beginRemoval starts a round's removal. What the last round has reported may be about to go, so it is looked for again.
//
// Reading all other messages is slow, so a later round does it only to check such a report. No round does it for a short
// value, which many unrelated messages contain.
func (r *run) beginRemoval() {
	r.at.Scans = !r.matcher.IsShort() && (r.at.Round == 0 || r.result.Mentions > 0)
	r.result.Mentions = 0
	r.result.MentionIDs = nil
	r.begin(scrubbingEarly)
}

// save stores the position. The commit of the last step also deletes the value and the list of messages.
func (r *run) save(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.erasure SET position = $2, result = $3, spellings = $4, others = $5, obstacle = '', due_at = clock_timestamp() + $6
		WHERE id = $1`, r.id, r.at, r.result, r.spellings, r.others, r.pause)
	if r.at.Phase == finished {
		batch.Queue(`UPDATE sluice.erasure SET value = NULL, spellings = NULL, others = NULL, finished_at = clock_timestamp() WHERE id = $1`, r.id)
		batch.Queue(`DELETE FROM sluice.erasure_item WHERE erasure_id = $1`, r.id)
	}
	return r.tx.SendBatch(ctx, &batch).Close()
}
