// Package replay rehearses a channel on its stored messages, with the recorded replies in place of real calls,
// and reports what would change. It writes nothing.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/search"
)

// Options say which messages to replay, and how.
type Options struct {
	// Filter selects the messages. Only its Since, Until and State are used.
	Filter record.Filter
	// Queue, if set, is the only queue to read.
	Queue string
	// Limit caps the messages, unless it is 0. Samples caps those shown for each group.
	Limit   int64
	Samples int
	// Progress, if set, is called with the number of messages read. done/total is the fraction of the work that is
	// complete.
	Progress  func(messages, done, total int64)
	Rehearsal rehearsal.Options
}

// reportProgress reports the progress towards the last id or the limit, whichever is nearer.
func (o Options) reportProgress(messages, done, total int64) {
	if o.Limit > 0 && float64(messages)/float64(o.Limit) > float64(done)/float64(total) {
		done = messages
		total = o.Limit
	}
	if o.Progress != nil {
		o.Progress(messages, done, total)
	}
}

// Run replays the stored messages of the channel, also from under its old names: queue by queue, oldest first.
func Run(ctx context.Context, db *repository.Reader, channel *config.Channel, o Options) (*Report, error) {
	names, err := readNames(ctx, db, channel)
	if err != nil {
		return nil, err
	}
	o.Rehearsal.IDs = names.ids()
	ranges, err := findRanges(ctx, db, channel, names, o)
	if err != nil {
		return nil, err
	}
	rehearsed, err := rehearsal.Open(channel, o.Rehearsal)
	if err != nil {
		return nil, err
	}
	defer rehearsed.Close()

	var done, total int64
	for _, s := range ranges {
		total += s.Last - s.After
	}
	p := replayer{channel: channel, rehearsed: rehearsed, names: names}
	report := newReport(channel.Name, o.Samples)
	defer report.sort()
	for _, s := range ranges {
		for s.After < s.Last {
			at := s.After
			page, err := search.ReadNext(ctx, db, &s, o.Filter)
			if err != nil {
				return nil, fmt.Errorf("read the messages of %s/%s: %s", channel.Name, s.Queue, repository.Cause(err))
			}
			for i := range page {
				m := &page[i]
				report.Limited = o.Limit > 0 && report.Messages == o.Limit
				if report.Limited {
					return report, nil
				}
				report.add(s.Queue, m.ID, p.replay(ctx, s.Queue, m))
				if ctx.Err() != nil {
					return nil, fmt.Errorf("the replay was interrupted after %d messages", report.Messages)
				}
				o.reportProgress(report.Messages, done+m.ID-at, total)
			}
			done += s.After - at
			o.reportProgress(report.Messages, done, total) // the filter may have left the page empty
		}
	}
	return report, nil
}

// ErrUnknownChannel is wrapped by the error for a channel that no server has stored.
var ErrUnknownChannel = errors.New("the database knows no channel")

// findRanges returns the ranges of ids to read, in the order of the channel's queues.
func findRanges(ctx context.Context, db *repository.Reader, channel *config.Channel, names renamer, o Options) ([]search.IDRange, error) {
	all, err := search.IDRanges(ctx, db, names.channel.ID, o.Filter)
	if err != nil {
		return nil, fmt.Errorf("find the messages of %s: %s", channel.Name, repository.Cause(err))
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w %q; replay reads the messages that a server has stored under the name in the file",
			ErrUnknownChannel, channel.Name)
	}
	for i := range all {
		all[i].Queue = names.channel.NameOf(all[i].Queue)
	}
	slices.SortStableFunc(all, func(a, b search.IDRange) int {
		// As a uint, the index -1 of a removed queue sorts last.
		return cmp.Compare(uint(deviceIndex(channel, a.Queue)), uint(deviceIndex(channel, b.Queue)))
	})
	if o.Queue == "" {
		return all, nil
	}
	var queues []string
	for _, s := range all {
		queues = append(queues, s.Queue)
		if o.Queue == s.Queue || o.Queue == channel.Name+"/"+s.Queue {
			return []search.IDRange{s}, nil
		}
	}
	return nil, fmt.Errorf("the channel %s has stored no queue %q, only %q", channel.Name, o.Queue, queues)
}

// deviceIndex returns the index of a device in the channel, or -1.
func deviceIndex(channel *config.Channel, device string) int {
	return slices.IndexFunc(channel.Devices, func(d config.Device) bool { return d.Name == device })
}
