package queue

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// stalledFileGrace is the time that a source gets to take up its file again, after a start or the end of a pause.
const stalledFileGrace = 10 * time.Second

// stalledFiles has the splits that lack parts, with the first and the last time that each was seen in that state.
type stalledFiles map[[16]byte]struct{ first, last time.Time }

// due notes the splits that lack parts, and returns one that is to be reported now.
func (files stalledFiles) due(splits []record.SplitProgress) (due record.SplitProgress, found bool) {
	now := time.Now()
	for id, seen := range files {
		if now.Sub(seen.last) > stalledFileGrace {
			delete(files, id)
		}
	}
	for _, split := range splits {
		if !split.LacksParts() {
			continue
		}
		seen := files[split.ID]
		seen.first = cmp.Or(seen.first, now)
		seen.last = now
		files[split.ID] = seen
		if now.Sub(seen.first) >= stalledFileGrace {
			return split, true
		}
	}
	return due, false
}

// reportStalledFile stores an errored message for a file whose other parts do not come, for example because it was deleted.
func (d *dispatcher) reportStalledFile(ctx context.Context, split record.SplitProgress) error {
	const text = "only %d of the %d parts of the file are stored, and no more have come since %s; " +
		"if the file was removed or the source has changed, put it where the source reads it"
	m := &devices.Message{TraceID: hex.EncodeToString(split.TraceID[:]), Restricted: split.Restricted}
	m.SetMeta(record.FileNameEntry, devices.Text(split.FileName))
	in := d.queue.intake
	it := in.receive(record.Direct, m)
	it.row.Parent = split.Message
	in.fail(it, in.Stage.Queue, fmt.Sprintf(text, split.Stored, split.Parts, split.StoredAt.UTC().Format(time.RFC3339)))
	it.row.ErasesBody = true
	// The report ignores the quota.
	return d.completeWith(ctx, []record.SplitProgress{split}, []handover{{Target{Queue: d.queue, Cyclic: true}: group{it}}})
}
