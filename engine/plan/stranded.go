package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// Stranded describes messages whose queue or device is not in a set of channels.
type Stranded struct {
	Channel, Queue string
	// Device is the one at which they were to resume. It is empty if the queue is orphaned.
	Device string
	// Waiting counts the queued and the delayed. Settled counts the processed,
	// filtered and shelved, and only in an orphaned queue. Shelved is that part of Settled.
	Waiting, Errored, Settled, Shelved int64
	// Nodes are the other live nodes that still have the orphaned queue loaded.
	Nodes []string
	// Continues says where errors at the removed device can go on. It is empty if they cannot.
	Continues string

	queue record.QueueID
	point string
}

// Count returns how many of the messages are stranded: the waiting and the errored, unless another node runs their queue.
func (s Stranded) Count() int64 {
	if len(s.Nodes) > 0 {
		return 0
	}
	return s.Waiting + s.Errored
}

// CountStranded returns the number of stranded messages that the console and the API give.
func CountStranded(all []Stranded) (n int64) {
	for _, s := range all {
		n += s.Count()
	}
	return n
}

// String says what is stranded, and what to do about it.
func (s Stranded) String() string {
	address := s.Channel + "/" + s.Queue
	open := describeCounts(cluster.OpenCounts{Waiting: s.Waiting, Errored: s.Errored})
	switch {
	case s.Continues != "":
		return fmt.Sprintf("the queue %s has messages (%s) that resume at the device %q, which is not in its stage; "+
			"once they are errored, requeue them to continue at the next device, which %s and repeats no send, or put the device back",
			address, open, s.Device, s.Continues)
	case s.Device != "":
		return fmt.Sprintf("the queue %s has messages (%s) that resume at the device %q, which is not in its stage; "+
			"put the device back, or requeue them from the top or move them once they are errored", address, open, s.Device)
	case len(s.Nodes) > 0:
		return fmt.Sprintf("the queue %s is in none of this node's channel files, but is still loaded on %s, which processes its "+
			"messages and applies its retention; leave it there, or add its file to this node", address, strings.Join(s.Nodes, ", "))
	case s.Waiting+s.Errored == 0 && s.Shelved > 0:
		return fmt.Sprintf("the queue %s is in no channel file, and has shelved messages (%d) that were never delivered; "+
			"to send them, put it back or copy them to another queue", address, s.Shelved)
	case s.Waiting+s.Errored == 0:
		return fmt.Sprintf("the queue %s is in no channel file, so retention does not purge its settled messages (%d); "+
			"purge them when they are no longer needed", address, s.Settled)
	}
	return fmt.Sprintf("the queue %s has messages (%s) and is in no channel file; "+
		"put it back, or move them to another queue",
		address, open)
}

// Stranded returns the messages that the plan's channels have no queue or device for.
func (p *Plan) Stranded(ctx context.Context) ([]Stranded, error) {
	return assessment{p}.stranded(ctx, p.Channels)
}

// maxSearched is the most waiting and errored messages that [Plan.StrandedQuickly] reads in a channel that has lost no device.
const maxSearched = 20_000

// StrandedQuickly is [Plan.Stranded] for a page that refreshes itself. It reads a large backlog only if a device has been
// removed from its channel. So in such a backlog it misses messages that were moved there with an unknown resume device.
func (p *Plan) StrandedQuickly(ctx context.Context) ([]Stranded, error) {
	open := map[string]int64{}
	for _, q := range p.next.Queues {
		open[q.ChannelID] += q.Counts.Queued + q.Counts.Delayed + q.Counts.Errored
	}
	var searched []*Channel
	for _, c := range p.Channels {
		hasLostDevices := len(p.Layout(c).Devices) > len(c.File.Devices)
		if hasLostDevices || open[c.ID] <= maxSearched {
			searched = append(searched, c)
		}
	}
	return assessment{p}.stranded(ctx, searched)
}

// stranded returns the queues that the plan lacks, and the resume points that
// some of its channels lack. They are sorted by channel, queue and device.
func (a assessment) stranded(ctx context.Context, searched []*Channel) (all []Stranded, err error) {
	for _, q := range a.next.Queues {
		c := a.Channel(q.ChannelID)
		counts := q.Counts
		switch {
		case c == nil || !c.Order.HasQueue(q.DeviceID):
			if counts.Stored() > 0 {
				all = append(all, StrandedQueue(q))
			}
		case slices.Contains(searched, c) && counts.Queued+counts.Delayed+counts.Errored > 0:
			lost, err := a.lostDevices(ctx, c, q)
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

// StrandedQueue describes a queue that is in no channel file.
func StrandedQueue(q cluster.StoredQueue) Stranded {
	c := q.Counts
	return Stranded{
		Channel: q.Channel, Queue: q.Name, Nodes: q.Nodes, queue: q.ID,
		Waiting: c.Queued + c.Delayed, Errored: c.Errored, Settled: c.Processed + c.Filtered + c.Shelved, Shelved: c.Shelved,
	}
}

func (a assessment) lostDevices(ctx context.Context, c *Channel, q cluster.StoredQueue) (all []Stranded, err error) {
	counts, err := a.resumePoints(ctx, q)
	if err != nil {
		return nil, err
	}
	adopted := a.next.Channel(c.ID).Adopt(c.Order, nil, "", "")
	for point, open := range counts {
		if c.Order.Resumes(q.DeviceID, point) {
			continue
		}
		s := Stranded{
			Channel: c.File.Name, Queue: a.deviceName(c, q.DeviceID), Device: a.deviceName(c, point),
			Waiting: open.Waiting, Errored: open.Errored, queue: q.ID, point: point,
		}
		if next, ok := adopted.Continuation(c.Order, q.DeviceID, point); ok {
			s.Continues = "ends their stage"
			if next.Device != "" {
				s.Continues = fmt.Sprintf("goes on with %q", a.deviceName(c, next.Device))
			}
			if next.Skips != nil {
				s.Continues += ", skips " + a.describeDevices(c, next.Skips)
			}
		}
		all = append(all, s)
	}
	return all, nil
}
