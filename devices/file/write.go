package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// A writer is a file-write device.
type writer struct {
	WriteConfig
	encoder encoder
	// outside replaces the disk in a rehearsal. Otherwise it is nil.
	outside devices.Outside
	// mkdirMu keeps a call from using a new folder before that folder is durable.
	mkdirMu  sync.Mutex
	appender appender
	replacer replacer
}

// Process implements [devices.Processor]. It passes a message only after the
// file's bytes and its directory entries are on the disk.
func (w *writer) Process(ctx context.Context, m *devices.Message) devices.Result {
	t, record, refusal := w.prepare(ctx, m)
	if t.path == "" {
		return refusal
	}
	return w.deliver(ctx, t, [][]byte{record}, m)
}

// prepare returns a message's file and its bytes. If it cannot, it returns a target with
// an empty path, and the message's result.
func (w *writer) prepare(ctx context.Context, m *devices.Message) (target, []byte, devices.Result) {
	var values []string
	path, err := w.Path.Render(ctx, m, func(before, value string) (string, error) {
		values = append(values, value)
		return escapeName(before, value)
	})
	switch {
	case ctx.Err() != nil:
		return target{}, nil, devices.Cancel(ctx.Err())
	case err != nil:
		return target{}, nil, devices.Fail(fmt.Errorf("path: %w", err))
	}
	record, err := w.encoder.record(m)
	if err != nil {
		return target{}, nil, devices.Fail(err)
	}
	return newTarget(parseLocation(path).join(""), w.Path.Literals(), values), record, devices.Result{}
}

// deliver stores the records of messages in one write, and returns the result for all of them.
// Only an append may have more than one message.
func (w *writer) deliver(ctx context.Context, t target, records [][]byte, messages ...*devices.Message) devices.Result {
	if err := ctx.Err(); err != nil {
		return devices.Cancel(err)
	}
	content := records[0]
	if len(records) > 1 {
		content = bytes.Join(records, nil)
	}
	if err := w.write(ctx, t, content); err != nil {
		return errorResult(err)
	}
	for i, m := range messages {
		recordWritten(m, t.path, records[i])
	}
	return devices.Pass()
}

func recordWritten(m *devices.Message, path string, record []byte) {
	m.Log(slog.LevelInfo, "written to "+path)
	exchange := devices.Exchange{Target: path}
	if !bytes.Equal(record, m.Body()) {
		exchange.Shown = record
	}
	m.Record(exchange)
}

func (w *writer) write(ctx context.Context, t target, records []byte) error {
	if !w.Append {
		records = w.encoder.file(records)
	}
	if w.outside != nil {
		return w.outside(ctx, devices.Sending{Target: t.path, Body: records}).Err()
	}
	w.mkdirMu.Lock()
	err := makeFolder(filepath.Dir(t.path))
	w.mkdirMu.Unlock()
	switch {
	case err != nil:
		return err
	case w.Append:
		return w.appender.append(ctx, t, records)
	}
	return w.replacer.replace(t, records)
}

// errorResult converts an error to a result. An error that is caused by this
// message's path fails it. An error of the disk cancels it, because every
// message would get that error, and an operator can fix it.
func errorResult(err error) devices.Result {
	switch {
	case errors.Is(err, syscall.ENAMETOOLONG):
		// The error would quote the whole name, which may be as long as a body.
		return devices.Fail(devices.Permanent(fmt.Errorf("path: %w", filesys.ErrNameTooLong)))
	case errors.Is(err, syscall.EILSEQ), devices.IsPermanent(err):
		return devices.Fail(devices.Permanent(err))
	case errors.Is(err, filesys.ErrNotRegular), errors.Is(err, syscall.ENOTDIR):
		return devices.Fail(err)
	}
	return devices.Cancel(err)
}
