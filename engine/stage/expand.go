package stage

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
)

// fetch calls a fetcher. Its messages are stored as it emits them, so they are not successors.
func (s *Stage) fetch(ctx context.Context, attempt *Attempt, d *Device) devices.Result {
	to := s.queueAfter(d)
	var stored atomic.Int64
	result := d.Expander.Expand(ctx, attempt.Message, func(ctx context.Context, messages ...*devices.Message) []devices.Verdict {
		verdicts := s.Store(ctx, to, s.IDs.Of(d.Name), attempt.Message, messages)
		for _, v := range verdicts {
			if v.Err == nil && !v.Duplicate {
				stored.Add(1)
			}
		}
		return verdicts
	})
	if result.Outcome == devices.Passed {
		result.Reason = fmt.Sprintf("new messages brought into %s: %d", to, stored.Load())
	}
	return result
}

// checkParts returns an error if a split has too many parts, or they are too large. size is the total so far.
func (s *Stage) checkParts(count int, size devices.Size, last *devices.Message) error {
	switch {
	case count > maxParts:
		return devices.Permanent(fmt.Errorf("the message has more than %d parts; a file that a split reads directly from its source has no limit", maxParts))
	case size > 2*s.MaxBody || devices.Size(len(last.Body())) > s.MaxBody:
		const format = "the parts are too large: the limit is %s for one part, and twice that for all parts with their metadata"
		return devices.Permanent(fmt.Errorf(format, units.FormatSize(s.MaxBody)))
	}
	return nil
}

// queueAfter returns the address of the queue that follows an expander.
func (s *Stage) queueAfter(d *Device) string {
	if index, _ := s.resumeIndex(d.Name); index < s.PreQueueCount {
		return s.address(s.Queue)
	}
	return s.address(s.Next)
}

// split calls an expander that is not a fetcher, and returns its parts as successors.
func (s *Stage) split(ctx context.Context, attempt *Attempt, d *Device) (successors []Successor, result devices.Result) {
	parent := attempt.Message
	to := s.queueAfter(d)
	var size devices.Size
	var refusal error
	result = d.Expander.Expand(ctx, parent, func(_ context.Context, parts ...*devices.Message) []devices.Verdict {
		verdicts := make([]devices.Verdict, len(parts))
		for i, m := range parts {
			size += contentSize(m)
			if refusal == nil {
				refusal = s.checkParts(len(successors)+1, size, m)
			}
			if refusal == nil {
				refusal = budget.Reserve(ctx, successorSize(m))
			}
			verdicts[i].Err = refusal
			if refusal != nil {
				continue
			}
			MakePart(m, parent, len(successors))
			successors = append(successors, Successor{To: to, Message: m, Hops: attempt.Hops, LoopFanOut: attempt.LoopFanOut})
		}
		return verdicts
	})
	switch {
	case refusal != nil:
		return nil, devices.Fail(refusal)
	case result.Outcome != devices.Passed:
		return nil, result
	case successors == nil:
		return nil, devices.Filter("it has no parts")
	}
	// A split before the queue hands over to that queue itself, which is no cycle.
	if to != s.address(s.Queue) {
		failure, ok := s.setLoopFanOut(attempt, successors)
		if !ok {
			return nil, failure
		}
	}
	return successors, passWithParts(to, len(successors))
}

func passWithParts(to string, count int) devices.Result {
	return passWithReason(fmt.Sprintf("handed over to %s in %d parts", to, count))
}

// MakePart gives the part at an index what it takes from its parent.
func MakePart(m, parent *devices.Message, index int) {
	m.TraceID = parent.TraceID
	m.SourceID = record.PartID(parent.SourceID, index)
	if m.Key == "" {
		m.Key = parent.Key
	}
	m.ProgramTime = 0
}

// A Split describes how an attempt has divided its message.
type Split struct {
	record.Split
	// To is the address of the parts' queue, and SummaryTo is the setting on_complete.
	To, SummaryTo string
}

// recordSplit sets the attempt's Split, if the split has on_complete or the message comes from a file.
func (s *Stage) recordSplit(attempt *Attempt, d *Device, parts int) {
	m := attempt.Message
	fileName := fileNameOf(m)
	if d.SummaryTo == "" && fileName == "" && m.File == nil {
		return
	}
	split := &Split{To: s.queueAfter(d), SummaryTo: d.SummaryTo}
	split.Split = record.Split{FileName: fileName, Parts: int64(parts), Hops: attempt.Hops, Restricted: m.Restricted}
	split.Message, _ = strconv.ParseInt(m.ID, 10, 64) // a message that is not stored has none
	_, _ = hex.Decode(split.TraceID[:], []byte(m.TraceID))
	_, _ = rand.Read(split.ID[:]) // it never fails
	attempt.Split = split
}

// maxFileName is longer than any name that a file system allows.
const maxFileName = 1024

func fileNameOf(m *devices.Message) string {
	name := m.Meta[record.FileNameEntry].Data
	return record.ValidText(name[:min(len(name), maxFileName)])
}
