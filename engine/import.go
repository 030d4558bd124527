package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/archive"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
)

const (
	// importSource is the source of imported messages. No device can have this name.
	importSource = "(import)"
	// roomPatience is how long an import waits at a full quota for room for one more message.
	roomPatience = 3 * time.Second
	roomPoll     = 50 * time.Millisecond
	// maxImports is how many imports a node runs at once, as each holds several copies of a body. Another waits for roomPatience.
	maxImports = 2
)

// Imported counts what became of a file's messages.
type Imported struct {
	Stored int64 `json:"stored"`
	// Duplicate ones were stored by an earlier import, or an earlier line.
	Duplicate int64 `json:"duplicate"`
	// Skipped ones have no body, as it was erased before the export.
	Skipped int64 `json:"skipped"`
}

type importer struct {
	Imported
	q   *Queue
	run string
	// repeats counts the lines without an id by their content, since equal ones are separate messages.
	repeats map[[16]byte]int

	// The batch is messages that enter the same way, with the line of each and their size.
	batch []*devices.Message
	lines []int
	size  int
	ahead bool
}

// Import stores the messages of a file of JSON Lines in order, up to the first
// line that it cannot, which the error names. The counts hold in either case.
// A message that an import of the same run has stored is a duplicate, for as
// long as the queue remembers source ids. A run is any text, such as none.
func (q *Queue) Import(ctx context.Context, file io.Reader, run string) (Imported, error) {
	select {
	case q.engine.imports <- struct{}{}:
		defer func() { <-q.engine.imports }()
	case <-time.After(roomPatience):
		return Imported{}, refuse(ErrFull, "this node runs %d imports at a time, and has that many; try again when one has ended", maxImports)
	}
	in := &importer{q: q, run: run, repeats: map[[16]byte]int{}}
	err := in.read(ctx, archive.NewReader(file, q.engine.options.MaxBody))
	return in.Imported, err
}

func (in *importer) read(ctx context.Context, file *archive.Reader) error {
	most := transferCount
	if in.q.queue.Settings.Mode == config.Synchronous {
		most = 1 // so that a failure stops those after it, and each has the whole time limit
	}
	for {
		if len(in.batch) == most || in.size >= transferBytes {
			if err := in.store(ctx); err != nil {
				return err
			}
		}
		r, fault := file.Next()
		if fault != nil || r.Ahead != in.ahead {
			if err := in.store(ctx); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(fault, io.EOF):
			return nil
		case fault != nil:
			return atLine(file.Line(), fault, ErrInvalid)
		case r.Erased:
			in.Skipped++
			continue
		}
		m, meta := devices.NewMessage(r.Body), record.EncodeMeta(r.Meta)
		m.Key, m.TraceID, m.Meta, m.SourceID = r.Key, r.TraceID, r.Meta, in.identify(r, meta)
		m.Restricted = r.Restricted
		in.batch, in.lines, in.size, in.ahead = append(in.batch, m), append(in.lines, file.Line()), in.size+len(r.Body)+len(meta)+len(r.Key), r.Ahead
	}
}

// identify makes a source id of what a message is, and not of how its file is
// written or ordered. So a message is known again in another export, and one that was edited is new.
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

// store empties the batch into the queue, and waits for room while the queue makes some.
func (in *importer) store(ctx context.Context) error {
	if len(in.batch) == 0 {
		return nil
	}
	hold, err := budget.Briefly(ctx, in.q.Room, devices.Size(in.size))
	if err != nil {
		return atLine(in.lines[0], err, ErrFull)
	}
	defer hold.Release()
	for moved := time.Now(); len(in.batch) > 0; {
		taken := 0
		var failure error
		for _, v := range in.q.receive(ctx, queue.Sender{Source: importSource, Ahead: in.ahead}, in.batch) {
			switch {
			case v.Err == nil && v.Duplicate:
				in.Duplicate++
			case v.Err == nil:
				in.Stored++
			case failure == nil:
				failure = v.Err
			}
			if failure == nil {
				taken, moved = taken+1, time.Now()
			}
		}
		in.batch, in.lines = in.batch[taken:], in.lines[taken:]
		if taken > 0 && errors.Is(failure, context.DeadlineExceeded) && ctx.Err() == nil {
			continue // the devices ahead of the queue need longer for the whole batch
		}
		if failure != nil && (!errors.Is(failure, devices.ErrFull) || time.Since(moved) > roomPatience || !backoff.Sleep(ctx, roomPoll)) {
			return atLine(in.lines[0], failure, ErrUnavailable)
		}
	}
	in.batch, in.lines, in.size = nil, nil, 0
	return nil
}

// atLine words why an import stopped. The error is of the given kind, unless its cause has one.
func atLine(line int, cause, kind error) error {
	return refuse(kindOf(cause, kind), "line %d: %v", line, cause)
}
