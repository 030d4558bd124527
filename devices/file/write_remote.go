package file

import (
	"context"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// A remoteWriter is a file-write device whose path is a URL.
type remoteWriter struct {
	WriteConfig
	encoder encoder
	system  filesys.Remote
}

// Process implements [devices.Processor].
func (w *remoteWriter) Process(ctx context.Context, m *devices.Message) devices.Result {
	url, err := w.Path.Render(ctx, m, escapeName)
	switch {
	case ctx.Err() != nil:
		return devices.Cancel(ctx.Err())
	case err != nil:
		return devices.Fail(fmt.Errorf("path: %w", err))
	}
	record, err := w.encoder.record(m)
	if err != nil {
		return devices.Fail(err)
	}
	err = w.system.Put(ctx, filesys.Upload{
		Path:       parseLocation(url).path,
		Body:       w.encoder.file(record),
		Delivery:   m.IdempotencyKey,
		Unanswered: m.Unanswered,
	})
	switch {
	case err == nil:
		recordWritten(m, url, record)
		return devices.Pass()
	case devices.IsPermanent(err), devices.IsDoubtful(err):
		return devices.Fail(fmt.Errorf("write %.300s: %w", url, err))
	}
	return devices.Cancel(err)
}

// Probe implements [devices.Prober]. It signs in, so that a wrong host key or password shows before the first message.
func (w *remoteWriter) Probe(ctx context.Context) error {
	folder, err := w.system.Open(ctx, "")
	if err != nil {
		return err
	}
	return folder.Close()
}

// Close implements [io.Closer].
func (w *remoteWriter) Close() error { return w.system.Close() }
