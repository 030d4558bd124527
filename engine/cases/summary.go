package cases

import (
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

// A followed is a message that a test has yet to run.
type followed struct {
	stage.Successor
	// partOf is set for a part of a split that has on_complete.
	partOf *openSplit
}

// An openSplit counts the parts that have run.
type openSplit struct {
	record.SplitProgress
	summaryTo string
}

// successors returns the messages that follow from a result: those that it handed over, and the summaries that it completed.
func (f followed) successors(result rehearsal.Result) (all []followed) {
	var own *openSplit
	if result.Split != nil && result.Split.SummaryTo != "" {
		own = &openSplit{record.SplitProgress{Split: result.Split.Split}, result.Split.SummaryTo}
	}
	for _, successor := range result.Successors {
		all = append(all, followed{successor, own})
	}
	if f.partOf != nil {
		f.partOf.Count(result.State)
	}
	for _, split := range []*openSplit{own, f.partOf} {
		if split != nil && split.IsComplete() && split.Hops < stage.DefaultMaxHops {
			all = append(all, followed{Successor: stage.Successor{To: split.summaryTo, Message: split.Summary(), Hops: split.Hops + 1}})
		}
	}
	return all
}
