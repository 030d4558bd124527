package stage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// maxParts bounds a split, whose parts all go in one commit.
	maxParts = 100_000
	// maxCopies bounds how often cycles of branches may multiply a message that they have multiplied before.
	maxCopies = 1000
)

// A Successor is a message that starts in a queue when another ends.
type Successor struct {
	// To is the queue, as channel/queue.
	To      string
	Message *devices.Message
	Hops    int32
	Copies  int32
}

// Targets returns the queues that the stage can hand a message over to.
func (s *Stage) Targets() (targets []string) {
	if s.Next != "" {
		targets = append(targets, s.address(s.Next))
	}
	for place, d := range s.Devices {
		if d.Expander != nil && place < s.Ahead {
			targets = append(targets, s.address(s.Queue))
		} else if d.Branch != nil {
			for _, route := range d.Branch.Routes {
				targets = append(targets, route.To)
			}
		}
	}
	return targets
}

// successor returns the message's nth copy. Only the first may share its
// parsed body, since the copies go on in different goroutines.
func (t *Try) successor(to string, n int) Successor {
	m := *t.Message
	if m.ID, m.SourceID, m.Attempt, m.IdempotencyKey, m.ProgramTime = "", "", 0, "", 0; n > 0 {
		m.SetBody(m.Body())
	}
	return Successor{to, &m, t.Hops, t.Copies}
}

// restrictSuccessors passes the message's restriction on to its parts.
func (t *Try) restrictSuccessors() {
	for _, next := range t.Successors {
		next.Message.Restricted = next.Message.Restricted || t.Message.Restricted
	}
}

// multiply notes in the successors how many of them can come back to this queue.
// Quotas do not apply within a cycle, so this limit alone keeps a loop from filling the database.
func (s *Stage) multiply(t *Try, successors []Successor) (devices.Result, bool) {
	var returning int64
	for _, next := range successors {
		if s.Cyclic != nil && s.Cyclic(next.To) {
			returning++
		}
	}
	if returning < 2 {
		return devices.Result{}, true
	}
	copies := returning * int64(max(t.Copies, 1))
	if t.Copies > 1 && copies > maxCopies {
		return refuse("a cycle of branches would make %d messages of one, and the limit is %d; look for a loop that leads to %s", copies, maxCopies, successors[0].To), false
	}
	for i := range successors {
		successors[i].Copies = int32(copies)
	}
	return devices.Result{}, true
}

// Unhanded returns the try as it stood just before it made its successors.
// Making them has no outside effect, so the message can resume there.
func (t *Try) Unhanded(reason string) *Try {
	before, last := *t, len(t.Steps)-1
	before.State, before.Device, before.Reason = repository.Queued, t.Steps[last].Device, reason
	before.Steps, before.Successors, before.Halted = t.Steps[:last], nil, true
	return &before
}

func (s *Stage) branch(ctx context.Context, t *Try, b *config.Branch) (successors []Successor, result devices.Result) {
	var targets []string
	for _, route := range b.Routes {
		if route.When != nil {
			fits, err := route.When.Test(ctx, t.Message)
			if err != nil {
				return nil, devices.Fail(fmt.Errorf("the route to %s: %w", route.To, err))
			} else if !fits {
				continue
			}
		}
		if !slices.Contains(targets, route.To) {
			targets = append(targets, route.To)
		}
		if b.Match == config.MatchFirst {
			break
		}
	}
	switch {
	case targets == nil && b.Otherwise == config.OtherwiseContinue:
		return nil, devices.Pass()
	case targets == nil && b.Otherwise == config.OtherwiseFiltered:
		return nil, devices.Filter("no route fits")
	case targets == nil:
		return nil, refuse("no route fits")
	case t.Hops >= s.MaxHops:
		return nil, refuse("the message has come through %d branches, which is the hop limit; look for a loop that leads to %s", t.Hops, targets[0])
	}
	for n, to := range targets {
		successors = append(successors, t.successor(to, n))
		successors[n].Hops++
	}
	if refusal, ok := s.multiply(t, successors); !ok {
		return nil, refusal
	}
	return successors, passed("handed over to " + strings.Join(targets, ", "))
}

// after returns the queue that stands after an expander.
func (s *Stage) after(d *Device) string {
	if place, _ := s.find(d.Name); place < s.Ahead {
		return s.address(s.Queue)
	}
	return s.address(s.Next)
}

func (s *Stage) fetch(ctx context.Context, t *Try, d *Device) devices.Result {
	to := s.after(d)
	var brought atomic.Int64
	result := d.Expander.Expand(ctx, t.Message, func(ctx context.Context, messages ...*devices.Message) []devices.Verdict {
		verdicts := s.Store(ctx, to, s.IDs.Of(d.Name), t.Message, messages)
		for _, v := range verdicts {
			if v.Err == nil && !v.Duplicate {
				brought.Add(1)
			}
		}
		return verdicts
	})
	if result.Outcome == devices.Passed {
		result.Reason = fmt.Sprintf("new messages brought into %s: %d", to, brought.Load())
	}
	return result
}

func (s *Stage) expand(ctx context.Context, t *Try, d *Device) (successors []Successor, result devices.Result) {
	parent, to := t.Message, s.after(d)
	var size devices.Size
	var excess error
	result = d.Expander.Expand(ctx, parent, func(_ context.Context, parts ...*devices.Message) []devices.Verdict {
		verdicts := make([]devices.Verdict, len(parts))
		for i, m := range parts {
			if size += weigh(m); excess == nil {
				excess = s.checkParts(len(successors)+1, size, m)
			}
			if excess == nil {
				excess = budget.Reserve(ctx, storingSize(m))
			}
			if verdicts[i].Err = excess; excess != nil {
				continue
			}
			if m.TraceID, m.SourceID = parent.TraceID, repository.PartID(parent.SourceID, len(successors)); m.Key == "" {
				m.Key = parent.Key
			}
			m.ProgramTime = 0
			successors = append(successors, Successor{to, m, t.Hops, t.Copies})
		}
		return verdicts
	})
	switch {
	case excess != nil:
		return nil, devices.Fail(excess)
	case result.Outcome != devices.Passed:
		return nil, result
	case successors == nil:
		return nil, devices.Filter("it has no parts")
	}
	// A split ahead of the queue hands over to that queue itself, which is no cycle.
	if to != s.address(s.Queue) {
		if refusal, ok := s.multiply(t, successors); !ok {
			return nil, refusal
		}
	}
	return successors, passed(fmt.Sprintf("handed over to %s in %d parts", to, len(successors)))
}

func (s *Stage) checkParts(count int, size devices.Size, last *devices.Message) error {
	switch {
	case count > maxParts:
		return devices.Permanent(fmt.Errorf("the message has more than %d parts", maxParts))
	case size > 2*s.MaxBody || devices.Size(len(last.Body())) > s.MaxBody:
		return devices.Permanent(fmt.Errorf("the parts are too large: one may have %s, and all with their metadata twice that", units.FormatSize(s.MaxBody)))
	}
	return nil
}

func weigh(m *devices.Message) devices.Size {
	size := len(m.Body())
	for name, value := range m.Meta {
		size += len(name) + len(value.Data)
	}
	return devices.Size(size)
}

func passed(reason string) devices.Result {
	return devices.Result{Outcome: devices.Passed, Reason: reason}
}

func refuse(format string, args ...any) devices.Result {
	return devices.Fail(devices.Permanent(fmt.Errorf(format, args...)))
}
