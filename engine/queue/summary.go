package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

const (
	// splitPageSize is how many splits one read examines.
	splitPageSize = 200
	// These are the pauses between two checks, with and without splits that are under way.
	busySplitPause = 200 * time.Millisecond
	idleSplitPause = time.Second
)

// completeSplits looks for the splits into this queue whose parts have all ended, until ctx ends.
//
// It reads the database and counts no settled attempt, because a part can also end by an operator's action or on another node.
// Each round checks the oldest splits, which usually end first, and one more page, so that stuck splits hide no others.
func (d *dispatcher) completeSplits(ctx context.Context) {
	var cursor messages.SplitCursor
	stalled := stalledFiles{}
	for {
		began := time.Now()
		oldest, err := d.completePage(ctx, messages.SplitCursor{}, stalled)
		later := messages.SplitPage{}
		if err == nil && oldest.Examined == splitPageSize {
			later, err = d.completePage(ctx, cursor, stalled)
		}
		cursor = oldest.Last
		if later.Examined == splitPageSize {
			cursor = later.Last
		}
		pause := idleSplitPause
		switch {
		case err != nil:
		case oldest.Examined == 0 && !d.Stage.GetsParts:
			return
		case len(oldest.Ended)+len(later.Ended) >= splitPageSize/2:
			pause = 0
		case oldest.Examined > 0:
			pause = min(max(busySplitPause, 10*time.Since(began)), 5*time.Second)
		}
		if !backoff.Sleep(ctx, pause) || ctx.Err() != nil {
			return
		}
	}
}

// completePage completes those of the next splits whose parts have all ended.
func (d *dispatcher) completePage(ctx context.Context, after messages.SplitCursor, stalled stalledFiles) (messages.SplitPage, error) {
	page, err := messages.FindEndedSplits(ctx, d.DB, d.ID, after, splitPageSize)
	if split, isDue := stalled.due(page.Ended); isDue {
		err = d.reportStalledFile(ctx, split)
	}
	page.Ended = slices.DeleteFunc(page.Ended, record.SplitProgress.LacksParts)
	if len(page.Ended) > 0 {
		err = d.storeSummaries(ctx, page.Ended)
	}
	if repository.IsFull(err) {
		// Fewer summaries may fit.
		for i := 0; i < len(page.Ended) && (i == 0 || err == nil); i++ {
			err = d.storeSummaries(ctx, page.Ended[i:i+1])
		}
	}
	isExpected := repository.IsFull(err) || errors.Is(err, repository.ErrStale) || errors.Is(err, repository.ErrRaced)
	if err != nil && !isExpected && ctx.Err() == nil {
		d.queue.recordDatabaseError(err)
	}
	return page, err
}

// storeSummaries marks the splits as completed. If the queue's split has on_complete, the same commit stores their summaries.
func (d *dispatcher) storeSummaries(ctx context.Context, splits []record.SplitProgress) error {
	if d.Stage.SummaryTo == "" {
		return messages.CompleteSplits(ctx, d.DB, splits)
	}
	target := d.queue.Targets()[d.Stage.SummaryTo]
	handovers := make([]handover, len(splits))
	for i := range splits {
		summary, err := target.intake.receiveSummary(ctx, &splits[i])
		if err != nil {
			return err
		}
		handovers[i] = handover{target: summary}
	}
	return d.completeWith(ctx, splits, handovers)
}

// completeWith marks splits as completed, and stores one message for each in the same commit. All go to one queue.
func (d *dispatcher) completeWith(ctx context.Context, splits []record.SplitProgress, handovers []handover) error {
	batches, inserts, err := batchHandovers(ctx, handovers...)
	if err != nil {
		return err
	}
	err = messages.CompleteSplits(ctx, d.DB, splits, inserts...)
	batches[0].finish(err)
	if err == nil {
		d.queue.meter.storedIn(inserts[0].Queue, len(splits))
	}
	return err
}

// receiveSummary returns the summary of a split. It counts as a hop, because a summary can lead to another split.
func (in intake) receiveSummary(ctx context.Context, split *record.SplitProgress) (group, error) {
	it := in.receive(record.Direct, split.Summary())
	it.row.Parent = split.Message
	it.row.Hops = split.Hops + 1
	if split.Hops < in.Stage.MaxHops {
		return in.run(ctx, it)
	}
	in.fail(it, in.Stage.Queue, fmt.Sprintf("the summary has passed the limit of %d hops; look for a loop through on_complete", in.Stage.MaxHops))
	return group{it}, nil
}
