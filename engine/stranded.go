package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// surveyStep is how many messages one step of the look for resume devices reads, and surveyFor how long that look goes on.
	surveyStep = 10_000
	surveyFor  = 2 * time.Second
)

// Stranded is messages that a set of channels has no place for.
type Stranded struct {
	Channel, Queue string
	// Device is the one at which they were to resume. It is empty if the whole queue is gone.
	Device string
	// Waiting counts the queued and the delayed. Settled counts the processed,
	// filtered and shelved, and only where the whole queue is gone.
	Waiting, Errored, Settled int64
	// AtLeast says that counting stopped early, so that there may be more.
	AtLeast bool
	// Nodes are the other living nodes that still have a queue that is gone here.
	Nodes []string
}

// open counts, in words, the messages that have still to resume.
func (s Stranded) open() string {
	open := fmt.Sprintf("%d waiting and %d errored", s.Waiting, s.Errored)
	if s.AtLeast {
		return "at least " + open
	}
	return open
}

// String says what is stranded, and what to do about it.
func (s Stranded) String() string {
	address, open := s.Channel+"/"+s.Queue, s.open()
	switch {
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
	var files []*config.Channel
	for _, c := range e.loaded().channels {
		files = append(files, c.Channel)
	}
	return e.strandedBy(ctx, files)
}

// A survey is one state of one queue, on its way through the messages' resume points.
type survey struct {
	queue  repository.StoredQueue
	state  repository.State
	points []string
	after  int64
}

// openStates are those in which a message has a resume point.
func openStates() []repository.State {
	return []repository.State{repository.Errored, repository.Delayed, repository.Queued}
}

// strandedBy returns what is, or would be, stranded under the channels, sorted by channel, queue and device.
func (e *Engine) strandedBy(ctx context.Context, channels []*config.Channel) (all []Stranded, err error) {
	stored, err := e.db.StoredQueues(ctx, nil)
	if err != nil {
		return nil, unavailable(err)
	}
	files := map[string]*config.Channel{}
	for _, c := range channels {
		files[c.Name] = c
	}
	var surveys []survey
	for _, q := range stored {
		points := resumePoints(files[q.Channel], q.Name)
		if points == nil && q.Counts.Stored() > 0 {
			all = append(all, strandedQueue(q))
		}
		for _, state := range openStates() {
			if points != nil && q.Counts.Of(state) > 0 {
				surveys = append(surveys, survey{q, state, points, 0})
			}
		}
	}
	lost, err := e.lostDevices(ctx, surveys)
	all = append(all, lost...)
	slices.SortFunc(all, func(a, b Stranded) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Device, b.Device))
	})
	return all, unavailable(err)
}

func strandedQueue(q repository.StoredQueue) Stranded {
	c := q.Counts
	return Stranded{
		Channel: q.Channel, Queue: q.Name, Nodes: q.Nodes,
		Waiting: c.Queued + c.Delayed, Errored: c.Errored, Settled: c.Processed + c.Filtered + c.Shelved,
	}
}

// lostDevices counts the messages that resume elsewhere than at their survey's points.
// It takes the surveys' steps in turn, so that a deep backlog hides no other queue's messages.
func (e *Engine) lostDevices(ctx context.Context, surveys []survey) (all []Stranded, err error) {
	type place struct {
		queue  repository.QueueID
		device string
	}
	found := map[place]Stranded{}
	for began := time.Now(); len(surveys) > 0 && time.Since(began) < surveyFor; surveys = surveys[1:] {
		s := surveys[0]
		counts, next, err := e.db.ResumePoints(ctx, s.queue.ID, s.state, s.after, surveyStep)
		if err != nil {
			return nil, err
		}
		for device, n := range counts {
			if slices.Contains(s.points, device) {
				continue
			}
			lost := found[place{s.queue.ID, device}]
			if lost.Channel, lost.Queue, lost.Device = s.queue.Channel, s.queue.Name, device; s.state.Waits() {
				lost.Waiting += n
			} else {
				lost.Errored += n
			}
			found[place{s.queue.ID, device}] = lost
		}
		if s.after = next; next != 0 {
			surveys = append(surveys, s)
		}
	}
	for at, lost := range found {
		lost.AtLeast = slices.ContainsFunc(surveys, func(s survey) bool { return s.queue.ID == at.queue })
		all = append(all, lost)
	}
	return all, nil
}

// resumePoints returns where a message of a queue can resume, or nil if the channel is nil or has no such queue.
func resumePoints(c *config.Channel, queue string) []string {
	if c == nil {
		return nil
	}
	var row []string
	current := ""
	for _, d := range c.Devices {
		if d.Queue == nil {
			if d.Branch != nil || d.Kind.Role != devices.RoleSource {
				row = append(row, d.Name)
			}
			continue
		}
		if current == queue {
			row = append(row, d.Name)
			break
		}
		// Only the first queue has devices ahead of it.
		if current != "" {
			row = nil
		}
		current = d.Name
	}
	if current != queue {
		return nil
	}
	return append(row, "", queue, repository.FromTop)
}
