package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/repository"
)

// Stranded is messages that a set of channels has no place for.
type Stranded struct {
	Channel, Queue string
	// Device is the one at which they were to resume. It is empty if the whole queue is gone.
	Device string
	// Waiting counts the queued and the delayed. Settled counts the processed,
	// filtered and shelved, and only where the whole queue is gone.
	Waiting, Errored, Settled int64
	// Nodes are the other living nodes that still have a queue that is gone here.
	Nodes []string
	// Continues says where errors at the removed device can go on. It is empty if they cannot.
	Continues string

	queue repository.QueueID
	point string
}

// String says what is stranded, and what to do about it.
func (s Stranded) String() string {
	address, open := s.Channel+"/"+s.Queue, wordOpen(repository.OpenCounts{Waiting: s.Waiting, Errored: s.Errored})
	switch {
	case s.Continues != "":
		return fmt.Sprintf("the queue %s has messages (%s) that resume at the device %q, which is not in its stage; "+
			"once they are errored, requeue them to continue at the next device, which %s and repeats no send, or put the device back", address, open, s.Device, s.Continues)
	case s.Device != "":
		return fmt.Sprintf("the queue %s has messages (%s) that resume at the device %q, which is not in its stage; "+
			"put the device back, or requeue them from the top or move them once they are errored", address, open, s.Device)
	case s.Waiting+s.Errored == 0:
		return fmt.Sprintf("the queue %s is in no channel file, so retention does not purge its settled messages (%d); "+
			"purge them when they are no longer needed", address, s.Settled)
	case len(s.Nodes) > 0:
		return fmt.Sprintf("the queue %s has messages (%s) and is in none of this node's channel files, but is still loaded on %s; "+
			"let it drain there, or move them once no node has it", address, open, strings.Join(s.Nodes, ", "))
	}
	return fmt.Sprintf("the queue %s has messages (%s) and is in no channel file; put it back, or move them to another queue", address, open)
}

// Stranded returns what is stranded under the channels that this node has loaded.
func (e *Engine) Stranded(ctx context.Context) ([]Stranded, error) {
	p, err := e.planLoaded(ctx)
	if err != nil {
		return nil, err
	}
	return e.newAssessment(p).stranded(ctx, p.channels)
}

// stranded returns the queues that the plan lacks, and the resume points that
// some of its channels lack. They are sorted by channel, queue and device.
func (r *assessment) stranded(ctx context.Context, searched []*plannedChannel) (all []Stranded, err error) {
	for _, q := range r.next.Queues {
		c, counts := r.channel(q.ChannelID), q.Counts
		switch {
		case c == nil || !c.order.HasQueue(q.DeviceID):
			if counts.Stored() > 0 {
				all = append(all, strandedQueue(q))
			}
		case slices.Contains(searched, c) && counts.Queued+counts.Delayed+counts.Errored > 0:
			lost, err := r.lostDevices(ctx, c, q)
			if err != nil {
				return nil, err
			}
			all = append(all, lost...)
		}
	}
	slices.SortFunc(all, func(a, b Stranded) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Device, b.Device))
	})
	return all, nil
}

func strandedQueue(q repository.StoredQueue) Stranded {
	c := q.Counts
	return Stranded{
		Channel: q.Channel, Queue: q.Name, Nodes: q.Nodes, queue: q.ID,
		Waiting: c.Queued + c.Delayed, Errored: c.Errored, Settled: c.Processed + c.Filtered + c.Shelved,
	}
}

func (r *assessment) lostDevices(ctx context.Context, c *plannedChannel, q repository.StoredQueue) (all []Stranded, err error) {
	counts, err := r.resumePoints(ctx, q)
	if err != nil {
		return nil, err
	}
	record := r.next.Channel(c.id).Adopt(c.order, nil, "", "")
	for point, open := range counts {
		if c.order.Resumes(q.DeviceID, point) {
			continue
		}
		s := Stranded{
			Channel: c.file.Name, Queue: r.deviceName(c, q.DeviceID), Device: r.deviceName(c, point),
			Waiting: open.Waiting, Errored: open.Errored, queue: q.ID, point: point,
		}
		if next, ok := record.Continuation(c.order, q.DeviceID, point); ok {
			s.Continues = "ends their stage"
			if next.Device != "" {
				s.Continues = fmt.Sprintf("goes on with %q", r.deviceName(c, next.Device))
			}
			if next.Skips != nil {
				s.Continues += ", skips " + r.wordDevices(c, next.Skips)
			}
		}
		all = append(all, s)
	}
	return all, nil
}

// warnOfStranded is the warning of a reload, for files that have changed while the node was down.
func (e *Engine) warnOfStranded(ctx context.Context) {
	stranded, _ := e.Stranded(repository.AsWork(ctx)) // an outage is reported by those who need the database
	for _, s := range stranded {
		e.warnStranded(s.String())
	}
}

func (e *Engine) warnStranded(sentence string) {
	e.options.Log.Warn(sentence, "event", "messages.stranded")
}
