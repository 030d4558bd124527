// Package file holds the devices that work on local files.
package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/sluice-engine/sluice/devices"
)

// WriteConfig is the settings of a file-write device.
type WriteConfig struct {
	Path   devices.Template `yaml:"path" required:"true" doc:"The file to write. A placeholder's value is escaped, and stays within one name."`
	Append bool             `yaml:"append" doc:"Adds each body to the file as a line, instead of replacing the file."`
}

// Validate implements [devices.Validator].
func (c WriteConfig) Validate() []devices.Problem {
	if c.Path == nil {
		return nil
	}
	sample := strings.Join(c.Path.Literals(), "x")
	if _, name := filepath.Split(sample); name == "" || name == "." || name == ".." {
		return []devices.Problem{{Key: []string{"path"}, Text: "the path must end in a file's name, such as out/{{ $id }}.json"}}
	}
	if strings.ContainsAny(sample, "\x00\r\n") {
		return []devices.Problem{{Key: []string{"path"}, Text: "the path cannot hold a line break or a NUL"}}
	}
	return nil
}

// Describe implements [devices.Describer].
func (c WriteConfig) Describe() string {
	if c.Append {
		return "append to " + c.Path.String()
	}
	return "write " + c.Path.String()
}

// WriteKind returns the file-write kind.
func WriteKind() devices.Kind {
	return devices.DestinationKind("file-write", "Writes each message's body to a file, or appends it to one.",
		WriteConfig{},
		func(c WriteConfig, _ devices.Env) (devices.Processor, error) { return &writer{WriteConfig: c}, nil })
}

// Rehearse implements [devices.Rehearser].
func (c WriteConfig) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	return &writer{WriteConfig: c, outside: outside}, nil
}

type writer struct {
	WriteConfig
	// outside takes the place of the disk in a rehearsal.
	outside devices.Outside
	// making keeps a call from using a new folder before it is durable.
	making sync.Mutex
	// appending spares this device's own calls the wait for a file's lock.
	appending sync.Mutex
}

// Process passes a message only once its bytes, and the names that lead to
// them, are on the disk.
func (w *writer) Process(ctx context.Context, m *devices.Message) devices.Result {
	path, refusal := w.pathOf(ctx, m)
	if path == "" {
		return refusal
	}
	return w.deliver(ctx, path, m)
}

// pathOf returns a message's file, or "" and the result that says why it has none.
func (w *writer) pathOf(ctx context.Context, m *devices.Message) (string, devices.Result) {
	path, err := w.Path.Render(ctx, m, escapeName)
	switch {
	case ctx.Err() != nil:
		return "", devices.Cancel(ctx.Err())
	case err != nil:
		return "", devices.Fail(fmt.Errorf("path: %w", err))
	}
	return filepath.Clean(path), devices.Result{}
}

// deliver stores messages in one write, and returns the result that they
// share. Only an append takes more than one.
func (w *writer) deliver(ctx context.Context, path string, messages ...*devices.Message) devices.Result {
	if err := ctx.Err(); err != nil {
		return devices.Cancel(err)
	}
	if err := w.write(ctx, path, messages); err != nil {
		return judge(err)
	}
	for _, m := range messages {
		m.Log(slog.LevelInfo, "written to "+path)
	}
	return devices.Pass()
}

func (w *writer) write(ctx context.Context, path string, messages []*devices.Message) error {
	if w.outside != nil {
		body := messages[0].Body()
		if w.Append {
			body = records(messages)
		}
		return w.outside(ctx, devices.Sending{Target: path, Body: body}).Err()
	}
	w.making.Lock()
	err := makeFolder(filepath.Dir(path))
	w.making.Unlock()
	switch {
	case err != nil:
		return err
	case w.Append:
		return appendRecords(ctx, &w.appending, path, records(messages))
	}
	return replace(path, messages[0].Body())
}

// records joins the bodies, and ends each with a newline if it has none.
func records(messages []*devices.Message) []byte {
	pieces, newline := make([][]byte, 0, 2*len(messages)), []byte("\n")
	for _, m := range messages {
		if pieces = append(pieces, m.Body()); !bytes.HasSuffix(m.Body(), newline) {
			pieces = append(pieces, newline)
		}
	}
	if len(pieces) == 1 {
		return pieces[0]
	}
	return bytes.Join(pieces, nil)
}

// judge tells a fault of this message's path from one of the disk, which every
// message would meet and an operator can mend.
func judge(err error) devices.Result {
	switch {
	case errors.Is(err, syscall.ENAMETOOLONG):
		// The error would quote the whole name, which may be as long as a body.
		return devices.Fail(devices.Permanent(errors.New("path: the name is too long for the file system")))
	case errors.Is(err, syscall.EILSEQ), devices.IsPermanent(err):
		return devices.Fail(devices.Permanent(err))
	case errors.Is(err, errNotRegular), errors.Is(err, syscall.ENOTDIR):
		return devices.Fail(err)
	}
	return devices.Cancel(err)
}
