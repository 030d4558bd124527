package operate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/archive"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
)

const (
	// roomTimeout is how long an import waits at a full quota for room for one more message.
	roomTimeout = 3 * time.Second
	roomPoll    = 50 * time.Millisecond
	// maxImports is how many imports a node runs at once. It is low because each keeps several copies of a body in memory.
	maxImports = 2
	// An import stores at most this much at a time, or one larger message.
	importCount = 500
	importBytes = 4 << 20
)

// Imported counts what became of a file's messages.
type Imported struct {
	// Stored ones have reached the queue.
	Stored int64 `json:"stored"`
	// Duplicate ones were stored by an earlier import or an earlier line, or are Deduplicated.
	Duplicate int64 `json:"duplicate"`
	// Skipped ones had their body erased, or were replaced by a fix, before the export.
	Skipped int64 `json:"skipped"`
	// Deduplicated are those of the duplicates that the queue's dedup has filtered.
	Deduplicated int64 `json:"deduplicated,omitempty"`
	// Filtered and Errored ones were stopped by a device before the queue, or by the stage of a synchronous queue.
	Filtered int64 `json:"filtered,omitempty"`
	Errored  int64 `json:"errored,omitempty"`
}

// add counts a message that the queue has taken.
func (n *Imported) add(v devices.Verdict, a queue.Arrival) {
	switch {
	case v.Duplicate:
		n.Duplicate++
	case a.Deduplicated:
		n.Duplicate++
		n.Deduplicated++
	case a.State == record.Filtered:
		n.Filtered++
	case a.State == record.Errored:
		n.Errored++
	default:
		n.Stored++
	}
}

type importer struct {
	Imported
	q   *Queue
	run string
	// repeats counts the lines without an id by their content, since equal ones are separate messages.
	repeats map[[16]byte]int

	// batch has the messages to store next, lines their line numbers, and size their total size. They all have the
	// same value of [archive.Details.Ahead], which is runsPreQueue.
	batch        []*devices.Message
	lines        []int
	size         int
	runsPreQueue bool
}

// Import stores the messages of a file of JSON Lines, in order. It stops at the first line that cannot be
// stored, and the error names that line. The counts are valid after an error too. run is any text, and may be
// empty. A message that an earlier import with the same run has stored is a duplicate, for as long as the queue
// remembers source ids.
func (q *Queue) Import(ctx context.Context, file io.Reader, run string) (Imported, error) {
	select {
	case q.operator.imports <- struct{}{}:
		defer func() { <-q.operator.imports }()
	case <-time.After(roomTimeout):
		return Imported{}, errs.New(errs.ErrFull,
			"this node runs %d imports at a time, and has that many; try again when one has ended", maxImports)
	}
	in := &importer{q: q, run: run, repeats: map[[16]byte]int{}}
	err := in.read(ctx, archive.NewReader(file, q.engine.Options().MaxBody))
	if in.Stored == 0 {
		audit.From(ctx).Unchanged("nothing new was stored")
	}
	return in.Imported, err
}

func (in *importer) read(ctx context.Context, file *archive.Reader) error {
	maxBatch := importCount
	if in.q.Config().Mode == config.Synchronous {
		maxBatch = 1 // so that a failure stops those after it, and each has the whole time limit
	}
	for {
		if len(in.batch) == maxBatch || in.size >= importBytes {
			if err := in.store(ctx); err != nil {
				return err
			}
		}
		r, readErr := file.Next()
		if readErr != nil || r.Ahead != in.runsPreQueue {
			if err := in.store(ctx); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil:
			return atLine(file.Line(), readErr, errs.ErrInvalid)
		case r.IsSkipped():
			in.Skipped++
			continue
		}
		m := devices.NewMessage(r.Body)
		meta := record.EncodeMeta(r.Meta)
		m.Key = r.Key
		m.TraceID = r.TraceID
		m.Meta = r.Meta
		m.SourceID = in.identify(r, meta)
		m.Restricted = r.Restricted
		in.batch = append(in.batch, m)
		in.lines = append(in.lines, file.Line())
		in.size += len(r.Body) + len(meta) + len(r.Key)
		in.runsPreQueue = r.Ahead
	}
}

// identify derives a source id from a message's content, and not from its position in the file. So the same
// message in another export is a duplicate, and an edited one is new.
func (in *importer) identify(r *archive.Record, meta string) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q%q%q%q%q", in.run, r.ID, strings.ToLower(r.TraceID), r.Key, meta)
	hash.Write(r.Body)
	digest := [16]byte(hash.Sum(nil))
	if r.ID != "" {
		return fmt.Sprintf("%x", digest)
	}
	in.repeats[digest]++
	return fmt.Sprintf("%x-%d", digest, in.repeats[digest])
}

// store stores the batch in the queue. At a full quota it waits, for as long as the queue keeps making room.
func (in *importer) store(ctx context.Context) error {
	if len(in.batch) == 0 {
		return nil
	}
	reservation, err := budget.ReserveForClient(ctx, in.q.Room, devices.Size(in.size))
	if err != nil {
		return atLine(in.lines[0], err, errs.ErrFull)
	}
	defer reservation.Release()
	lastProgress := time.Now()
	for len(in.batch) > 0 {
		taken := 0
		var failure error
		arrivals := map[string]queue.Arrival{}
		from := queue.Caller{Sender: record.Import, RunsPreQueue: in.runsPreQueue}
		from.OnArrival = func(id string, a queue.Arrival) {
			if a.IsStopped() {
				arrivals[id] = a
			}
		}
		for _, v := range in.q.receive(ctx, from, in.batch) {
			switch {
			case v.Err == nil:
				in.add(v, arrivals[v.ID])
			case failure == nil:
				failure = v.Err
			}
			if failure == nil {
				taken++
				lastProgress = time.Now()
			}
		}
		in.batch = in.batch[taken:]
		in.lines = in.lines[taken:]
		if failure == nil {
			continue
		}
		if taken > 0 && errors.Is(failure, context.DeadlineExceeded) && ctx.Err() == nil {
			continue // the devices before the queue need longer for the whole batch
		}
		mayWait := errors.Is(failure, devices.ErrFull) && time.Since(lastProgress) <= roomTimeout
		if !mayWait {
			return atLine(in.lines[0], failure, errs.ErrUnavailable)
		}
		if !backoff.Sleep(ctx, roomPoll) {
			return atLine(in.lines[0], failure, errs.ErrUnavailable)
		}
	}
	in.batch = nil
	in.lines = nil
	in.size = 0
	return nil
}

// atLine returns the error for an import that stopped at a line. The error is of the given kind, unless its cause has one.
func atLine(line int, cause, kind error) error {
	return errs.New(errs.KindOf(cause, kind), "line %d: %v", line, cause)
}
