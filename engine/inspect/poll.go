package inspect

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

// PollStatus is the current state of a polling source, on whichever node it runs.
type PollStatus struct {
	// Node is empty if the source is not running.
	Node string
	// Cursor is nil if the source keeps none, or if the role may not see it. It is empty at the start.
	Cursor *string
	// LastPoll is zero before the first poll. Found counts the new messages of that poll.
	LastPoll time.Time
	Found    int64
	// NextPoll is zero during a poll, and if the source is not running.
	NextPoll time.Time
	// Requested says that an operator has asked for a poll, which has not begun.
	Requested bool
	// Waiting says why the source has not yet taken all that it has seen.
	Waiting string
	// LastError stays after the source has recovered. FailingSince is then zero.
	LastError                 string
	LastErrorAt, FailingSince time.Time
}

// fault returns why the source is unhealthy, so that every node shows it. The status may be nil.
func (s *PollStatus) fault() *health.Fault {
	if s == nil || s.FailingSince.IsZero() {
		return nil
	}
	return &health.Fault{Cause: s.LastError, Since: s.FailingSince}
}

// polls returns the status of each of the channels' sources that polls. queues has the status of their first queues.
func (in *Inspector) polls(
	ctx context.Context, channels []*engine.Channel, queues map[record.QueueID]*QueueStatus,
) (map[*engine.Channel]*PollStatus, error) {
	var ids []record.QueueID
	for _, c := range channels {
		if c.Poller() != nil {
			ids = append(ids, c.Queues[0].ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	stored, err := devicestate.Polls(ctx, in.db, ids)
	if err != nil {
		return nil, err
	}
	all := map[*engine.Channel]*PollStatus{}
	for _, c := range channels {
		if c.Poller() != nil {
			first := c.Queues[0].ID
			all[c] = new(in.policy.poll(pollStatus(c, stored[first], queues[first].StopsSource())))
		}
	}
	return all, nil
}

func pollStatus(c *engine.Channel, stored devicestate.Poll, stopped bool) PollStatus {
	status := PollStatus{
		LastPoll: stored.LastPoll, Found: stored.Found, Requested: stored.Requested,
		LastError: stored.LastError, LastErrorAt: stored.LastErrorAt,
	}
	if keeper, ok := c.Poller().(devices.CursorKeeper); ok {
		status.Cursor = new(c.Redactor.String(keeper.Cursor(stored.State)))
	}
	if stored.Node != "" && !stopped {
		status.Node = stored.Node
		status.NextPoll = stored.NextPoll
		status.Waiting = stored.Waiting
		status.FailingSince = stored.FailingSince
	}
	return status
}

// StopsSource reports whether the source before the queue is stopped on purpose.
func (q *QueueStatus) StopsSource() bool {
	stoppedSynchronous := q.Mode == config.Synchronous && (q.Pause != nil || q.Disabled)
	return q.Stop != nil || q.SourcePause != nil || stoppedSynchronous
}

// IsDue reports whether a poll is under way, or is less than a second away.
func (s *PollStatus) IsDue() bool { return time.Until(s.NextPoll) < time.Second }
