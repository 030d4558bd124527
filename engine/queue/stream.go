package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A commit of a file's parts ends at either of these limits.
const (
	maxStreamParts = 2000
	maxStreamBytes = 2 << 20
)

// ErrYielded is the verdict for a file that has stopped for a reload. If it is emitted again, it continues.
var ErrYielded = errors.New("the file waits for a reload")

// A fileStream stores a file of any size: first a message for the file itself, and then its parts in many commits.
//
// Each commit counts its parts in the file's split, so the file continues there after a crash. Each
// part also has a source id, so it is stored once even if two nodes read the file at the same time.
type fileStream struct{ *emitCall }

func (f fileStream) store(ctx context.Context, emitted *devices.Message) devices.Verdict {
	q := f.queue
	m := new(*emitted)
	m.SourceID = cmp.Or(m.SourceID, rand.Text())
	file := q.intake.receiveFrom(f.from, m)
	// The id of the split is the same each time that the file is emitted.
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q", q.ID, file.row.Sender, file.row.Origin.Name, file.row.SourceID))
	id := [16]byte(digest[:16])
	if err := q.retry(ctx, func() error { return messages.ResumeSplit(ctx, q.DB, id) }); err != nil {
		return devices.Verdict{Err: err}
	}

	attempt := &stage.Attempt{Message: m, Identity: q.intake.identity(file)}
	parts := q.Stage.CheckFile(ctx, attempt)
	if attempt.State == record.Queued {
		return devices.Verdict{Err: Cancelled{Device: attempt.Device, Reason: attempt.Reason}}
	}

	split, stored, err := f.readSplit(ctx, id)
	verdict := devices.Verdict{Duplicate: true, Err: err}
	if err == nil && split == nil {
		if attempt.Split != nil {
			attempt.Split.ID = id
		}
		verdict = f.storeFileMessage(ctx, file, attempt)
		if verdict.Err != nil || parts.Count == 0 {
			return verdict
		}
		split, stored, verdict.Err = f.readSplit(ctx, id)
	}
	switch {
	case verdict.Err != nil, split == nil:
		// Without a split, the file was stored earlier as an errored message.
	case split.Parts != int64(parts.Count) && stored < split.Parts:
		const text = "it had %d parts, of which %d are stored, but has %d with the split's present settings"
		verdict.Err = devices.Permanent(fmt.Errorf(text, split.Parts, stored, parts.Count))
	default:
		verdict.ID = strconv.FormatInt(split.Message, 10)
		verdict.Duplicate = verdict.Duplicate && stored == split.Parts
		if stored < split.Parts {
			m.TraceID = fmt.Sprintf("%x", split.TraceID)
			verdict.Err = q.Stage.Guard(func() error { return f.storeParts(ctx, file, split, parts, int(stored)) })
		}
	}
	if split != nil && devices.IsPermanent(verdict.Err) {
		// The source reports this file, so no second report is needed.
		_ = q.retry(ctx, func() error { return messages.CloseFailedSplit(ctx, q.DB, id) })
	}
	return verdict
}

func (f fileStream) readSplit(ctx context.Context, id [16]byte) (split *record.Split, stored int64, err error) {
	err = f.queue.retry(ctx, func() (err error) {
		split, stored, err = messages.ReadSplit(ctx, f.queue.DB, id)
		return err
	})
	return split, stored, err
}

// storeFileMessage stores the message of the file itself. A file that gave no parts keeps
// its body if that is within the limit, so that it can be viewed, corrected and requeued.
func (f fileStream) storeFileMessage(ctx context.Context, file *item, attempt *stage.Attempt) devices.Verdict {
	q := f.queue
	fits := devices.Size(file.message.File.Size()) <= q.Stage.MaxBody
	keepsBody := attempt.State != record.Processed && fits
	if attempt.State == record.Errored && !fits {
		return devices.Verdict{Err: devices.Permanent(errors.New(attempt.Reason))}
	}
	if keepsBody {
		memory, err := q.APIMemory.Take(ctx, devices.Size(file.message.File.Size()))
		if err != nil {
			return devices.Verdict{Err: err}
		}
		defer memory.Release()
		attempt.Message, err = withFileAsBody(file.message, q.Stage.MaxBody)
		if err != nil {
			return devices.Verdict{Err: err}
		}
		file.row.Body = record.StoredBody(attempt.Message)
		file.row.Size = int32(len(file.row.Body))
		file.resumeBody = file.row.Body
	}
	// The queue's order_by and dedup are for the parts. Its fields may name the file, as $meta.file_name does.
	labels, err := stage.LabelsOf(ctx, &config.Queue{Fields: q.Settings.Fields}, attempt.Message)
	if err != nil {
		return devices.Verdict{Err: err}
	}
	file.row.Fields = labels.Fields
	file.row.Key = record.IndexText(file.message.Key)
	file.row.OrderRule = record.Unlabelled
	file.row.Progress = q.progress(file, attempt)
	file.row.ErasesBody = file.row.ErasesBody || !keepsBody
	_, err = q.writer.storeAll(ctx, f.from, f.began, []group{{file}})
	if err != nil {
		return devices.Verdict{Err: err}
	}
	return file.verdict
}

// withFileAsBody returns a copy of a message in which the file is the body.
func withFileAsBody(m *devices.Message, limit devices.Size) (*devices.Message, error) {
	size := m.File.Size()
	if devices.Size(size) > limit {
		return nil, devices.Permanent(fmt.Errorf("it has %d bytes, and the server's --max-body is %s", size, units.FormatSize(limit)))
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(m.File, 0, size), body); err != nil {
		return nil, devices.Permanent(fmt.Errorf("it cannot be read: %w", err))
	}
	whole := *m
	whole.File = nil
	whole.SetBytes(body)
	return &whole, nil
}

// storeParts stores the parts from an index on. It prepares each commit while the one before is under way.
func (f fileStream) storeParts(ctx context.Context, file *item, split *record.Split, parts devices.Parts, index int) (err error) {
	previous := make(chan error, 1)
	previous <- nil
	defer func() { err = cmp.Or(<-previous, err) }()
	var ready []group
	size := 0
	for m, err := range parts.From(ctx, index) {
		var part group
		if err == nil {
			part, err = f.preparePart(ctx, file, split, m, index)
		}
		if devices.IsPermanent(err) {
			return fmt.Errorf("only its first %d of %d parts are stored: %w", index-len(ready), split.Parts, err)
		}
		if err != nil {
			return err
		}
		index++
		ready = append(ready, part)
		size += part.size()
		if len(ready) < maxStreamParts && size < maxStreamBytes && index < parts.Count {
			continue
		}
		if err := f.beginCommit(ctx, previous, ready, size); err != nil {
			return err
		}
		ready = nil
		size = 0
		if f.from.MustYield != nil && f.from.MustYield() && index < parts.Count {
			return ErrYielded
		}
	}
	return nil
}

func (f fileStream) preparePart(ctx context.Context, file *item, split *record.Split, m *devices.Message, index int) (group, error) {
	q := f.queue
	if err := q.Stage.CheckSize(m); err != nil {
		return nil, err
	}
	stage.MakePart(m, file.message, index)
	m.Restricted = m.Restricted || split.Restricted
	part := q.intake.receive(file.row.Sender, m)
	part.row.Parent = split.Message
	part.row.Origin = file.row.Origin
	part.row.PartOf = split
	return q.intake.run(ctx, part)
}

// beginCommit waits for the result of the previous commit, and then starts the next one.
// The channel has one result again when the last commit that was started has ended.
func (f fileStream) beginCommit(ctx context.Context, result chan error, groups []group, size int) error {
	if err := <-result; err != nil {
		result <- err
		return err
	}
	memory, err := f.queue.APIMemory.Take(ctx, devices.Size(size))
	if err != nil {
		result <- err
		return err
	}
	go func() {
		_, err := f.queue.writer.storeAll(ctx, f.from, f.began, groups)
		memory.Release()
		result <- err
	}()
	return nil
}
