package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// An appender adds records to files. Each file has at most one unsynced write,
// which its intent describes. The calls that arrive during that write share the
// next one.
type appender struct {
	log     *slog.Logger
	encoder encoder
	mu      sync.Mutex
	files   map[string]*appendQueue
}

// An appendQueue is the writes that wait for one path. appender.mu guards open
// and writes.
type appendQueue struct {
	// writeMu is locked during a write and its sync.
	writeMu sync.Mutex
	// open has the writes that other calls can still join. writes counts all
	// writes that have not ended.
	open   map[target]*sharedWrite
	writes int
}

type sharedWrite struct {
	records [][]byte
	// err is set before done is closed.
	err  error
	done chan struct{}
}

// append adds whole records to a file, all or none.
func (a *appender) append(ctx context.Context, t target, records []byte) error {
	queue, write, first := a.join(t, records)
	if !first {
		<-write.done
		return write.err
	}
	queue.writeMu.Lock()
	a.mu.Lock()
	delete(queue.open, t)
	a.mu.Unlock()

	if len(write.records) > 1 {
		records = bytes.Join(write.records, nil)
	}
	write.err = a.write(ctx, t, records)
	queue.writeMu.Unlock()
	close(write.done)

	a.mu.Lock()
	defer a.mu.Unlock()
	queue.writes--
	if queue.writes == 0 {
		delete(a.files, t.path)
	}
	return write.err
}

// join adds records to the target's next write. The first caller to join must
// make that write.
func (a *appender) join(t target, records []byte) (queue *appendQueue, write *sharedWrite, first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	queue = a.files[t.path]
	if queue == nil {
		queue = &appendQueue{open: map[target]*sharedWrite{}}
		a.files[t.path] = queue
	}
	write = queue.open[t]
	first = write == nil
	if first {
		write = &sharedWrite{done: make(chan struct{})}
		queue.open[t] = write
		queue.writes++
	}
	write.records = append(write.records, records)
	return queue, write, first
}

// write appends under the file's advisory lock, which other devices and
// processes also use.
func (a *appender) write(ctx context.Context, t target, records []byte) error {
	if info, err := os.Stat(t.path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s %w", t.path, filesys.ErrNotRegular)
	}
	file, err := os.OpenFile(t.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	for {
		ran, err := whileLocked(file, func() error { return a.appendLocked(file, t, records) })
		if ran || err != nil {
			return errors.Join(err, file.Close())
		}
		if !backoff.Sleep(ctx, time.Millisecond) {
			return errors.Join(fmt.Errorf("%s is locked by another writer: %w", t.path, ctx.Err()), file.Close())
		}
	}
}

// appendLocked appends records to a locked file and syncs it. If that fails, it
// restores the file.
func (a *appender) appendLocked(file *os.File, t target, records []byte) error {
	labelled, err := t.checkLabel()
	if err != nil {
		return err
	}
	if !labelled {
		t.label(file)
	}
	size, err := undoTornWrite(file, a.log)
	if err != nil {
		return err
	}
	if size == 0 {
		records = a.encoder.file(records)
		err = syncFolder(filepath.Dir(t.path)) // the file may be new
	} else {
		records, err = a.afterLastLine(file, size, records)
	}
	if err != nil {
		return err
	}

	if err := newIntent(size, records).save(file); err != nil {
		return err
	}
	n, err := file.Write(records)
	if err == nil {
		err = file.Sync()
	}
	if err != nil && n > 0 {
		if undo := truncate(file, size); undo != nil {
			return errors.Join(err, undo) // the intent stays, so the next write tries again
		}
	}
	clearIntent(file)
	return err
}

// afterLastLine puts a newline before the records if another program did not end the file's last line.
func (a *appender) afterLastLine(file *os.File, size int64, records []byte) ([]byte, error) {
	newline := a.encoder.newline
	last := make([]byte, min(int64(len(newline)), size))
	_, err := file.ReadAt(last, size-int64(len(last)))
	if !bytes.Equal(last, newline) {
		records = slices.Concat(newline, records)
	}
	return records, err
}
