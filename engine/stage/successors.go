package stage

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxParts limits the parts of one split, because they are all stored in one commit.
	maxParts = 100_000
	// maxLoopFanOut limits how many messages a cycle of branches may make from one, from its second pass on.
	maxLoopFanOut = 1000
)

// A Successor is a new message that is stored in a queue when the attempt that made it is settled.
type Successor struct {
	// To is the queue, as channel/queue.
	To      string
	Message *devices.Message
	// Hops and LoopFanOut are as in [Attempt].
	Hops       int32
	LoopFanOut int32
}

// Targets returns the queues that the stage can hand a message over to.
func (s *Stage) Targets() (targets []string) {
	if s.Next != "" {
		targets = append(targets, s.address(s.Next))
	}
	if s.SummaryTo != "" {
		targets = append(targets, s.SummaryTo)
	}
	for index, d := range s.Devices {
		if d.Expander != nil && index < s.PreQueueCount {
			targets = append(targets, s.address(s.Queue))
		} else if d.Branch != nil {
			for _, route := range d.Branch.Routes {
				targets = append(targets, route.To)
			}
		}
	}
	return targets
}

// OnlyHandsOver reports whether the named resume point is a branch, a split or the next queue.
// Those have no partner, so they wait only for room in the queue that they hand over to.
func (s *Stage) OnlyHandsOver(device string) bool {
	d := s.Device(device)
	if d == nil {
		return device == s.Next
	}
	_, fetches := d.Expander.(devices.Fetcher)
	return d.Processor == nil && !fetches
}

// setLoopFanOut sets LoopFanOut in the successors, if several of them can come back to this queue.
// Above maxLoopFanOut it returns a failure and false. Quotas do not apply within a cycle,
// so only this limit keeps a loop from filling the database.
func (s *Stage) setLoopFanOut(attempt *Attempt, successors []Successor) (devices.Result, bool) {
	var returning int64
	for _, next := range successors {
		if s.Cyclic != nil && s.Cyclic(next.To) {
			returning++
		}
	}
	if returning < 2 {
		return devices.Result{}, true
	}
	fanOut := returning * int64(max(attempt.LoopFanOut, 1))
	if attempt.LoopFanOut > 1 && fanOut > maxLoopFanOut {
		const format = "a cycle of branches would make %d messages of one, and the limit is %d; look for a loop that leads to %s"
		return failPermanently(format, fanOut, maxLoopFanOut, successors[0].To), false
	}
	for i := range successors {
		successors[i].LoopFanOut = int32(fanOut)
	}
	return devices.Result{}, true
}

// successor returns copy number n of the message, counting from 0. Only the first
// copy may share the parsed body, because the copies continue in different goroutines.
func (a *Attempt) successor(to string, n int) Successor {
	m := *a.Message
	m.ID = ""
	m.SourceID = ""
	m.Attempt = 0
	m.IdempotencyKey = ""
	m.ProgramTime = 0
	if n > 0 {
		m.ClearParsedBody()
	}
	return Successor{To: to, Message: &m, Hops: a.Hops, LoopFanOut: a.LoopFanOut}
}

// restrictSuccessors restricts the successors of a restricted message.
func (a *Attempt) restrictSuccessors() {
	for _, next := range a.Successors {
		next.Message.Restricted = next.Message.Restricted || a.Message.Restricted
	}
}

// recordSuccessors notes in the step of a branch or a split where its successors go.
func (a *Attempt) recordSuccessors(d *Device) {
	step := a.lastStep()
	for _, next := range a.Successors {
		if !slices.Contains(step.Next, next.To) {
			step.Next = append(step.Next, next.To)
		}
	}
	if d.Expander != nil {
		step.Parts = len(a.Successors)
	}
}
