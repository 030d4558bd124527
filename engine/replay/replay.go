// Package replay rehearses a channel over its stored messages, with the
// recorded replies standing in, and reports what would change. It writes nothing.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/repository"
)

// Options say which messages to replay, and how.
type Options struct {
	// Filter picks by its Since, Until and State.
	Filter repository.Filter
	// Queue, if set, is the only queue to read.
	Queue string
	// Limit caps the messages, unless it is 0. Samples caps those shown for each group.
	Limit   int64
	Samples int
	// Progress, if set, hears how many messages were read, and how much of the whole way that is.
	Progress  func(messages, done, total int64)
	Rehearsal rehearsal.Options
}

// tell reports the progress towards the last id or the limit, whichever is nearer.
func (o Options) tell(messages, done, total int64) {
	if o.Limit > 0 && float64(messages)/float64(o.Limit) > float64(done)/float64(total) {
		done, total = messages, o.Limit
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
	stretches, err := find(ctx, db, channel, names, o)
	if err != nil {
		return nil, err
	}
	rehearsed, err := rehearsal.Open(channel, o.Rehearsal)
	if err != nil {
		return nil, err
	}
	defer rehearsed.Close()

	var done, total int64
	for _, s := range stretches {
		total += s.Last - s.After
	}
	p, report := player{channel, rehearsed, names}, newReport(channel.Name, o.Samples)
	defer report.sort()
	for _, s := range stretches {
		for s.After < s.Last {
			at := s.After
			page, err := db.Next(ctx, &s, o.Filter)
			if err != nil {
				return nil, fmt.Errorf("read the messages of %s/%s: %s", channel.Name, s.Queue, repository.Cause(err))
			}
			for i := range page {
				m := &page[i]
				if report.Limited = o.Limit > 0 && report.Messages == o.Limit; report.Limited {
					return report, nil
				}
				report.add(s.Queue, m.ID, p.play(ctx, s.Queue, m))
				if ctx.Err() != nil {
					return nil, fmt.Errorf("the replay was interrupted after %d messages", report.Messages)
				}
				o.tell(report.Messages, done+m.ID-at, total)
			}
			done += s.After - at
			o.tell(report.Messages, done, total) // the filter may have left the page empty
		}
	}
	return report, nil
}

// find returns what there is to read, in the order of the channel's queues.
func find(ctx context.Context, db *repository.Reader, channel *config.Channel, names renamer, o Options) ([]repository.Stretch, error) {
	all, err := db.Stretches(ctx, names.channel.ID, o.Filter)
	if err != nil {
		return nil, fmt.Errorf("find the messages of %s: %s", channel.Name, repository.Cause(err))
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("the database knows no channel %q; replay reads the messages that a server has stored under the name in the file", channel.Name)
	}
	for i := range all {
		all[i].Queue = names.channel.NameOf(all[i].Queue)
	}
	slices.SortStableFunc(all, func(a, b repository.Stretch) int {
		return cmp.Compare(uint(place(channel, a.Queue)), uint(place(channel, b.Queue))) // those that are gone come last
	})
	if o.Queue == "" {
		return all, nil
	}
	var queues []string
	for _, s := range all {
		queues = append(queues, s.Queue)
		if o.Queue == s.Queue || o.Queue == channel.Name+"/"+s.Queue {
			return []repository.Stretch{s}, nil
		}
	}
	return nil, fmt.Errorf("the channel %s has stored no queue %q, only %q", channel.Name, o.Queue, queues)
}

// place returns where a device stands in the channel, or -1.
func place(channel *config.Channel, device string) int {
	return slices.IndexFunc(channel.Devices, func(d config.Device) bool { return d.Name == device })
}
