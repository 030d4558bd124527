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
		func(c WriteConfig, env devices.Env) (devices.Processor, error) {
			return &writer{WriteConfig: c, appender: appender{log: env.Log, files: map[string]*appendQueue{}}}, nil
		})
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
	making   sync.Mutex
	appender appender
	replacer replacer
}

// Process passes a message only once its bytes, and the names that lead to
// them, are on the disk.
func (w *writer) Process(ctx context.Context, m *devices.Message) devices.Result {
	t, refusal := w.targetOf(ctx, m)
	if t.path == "" {
		return refusal
	}
	return w.deliver(ctx, t, m)
}

// targetOf returns a message's file, or one with no path and the result that says why.
func (w *writer) targetOf(ctx context.Context, m *devices.Message) (target, devices.Result) {
	var values []string
	path, err := w.Path.Render(ctx, m, func(before, value string) (string, error) {
		values = append(values, value)
		return escapeName(before, value)
	})
	switch {
	case ctx.Err() != nil:
		return target{}, devices.Cancel(ctx.Err())
	case err != nil:
		return target{}, devices.Fail(fmt.Errorf("path: %w", err))
	}
	return newTarget(filepath.Clean(path), w.Path.Literals(), values), devices.Result{}
}

// deliver stores messages in one write, and returns the result that they
// share. Only an append takes more than one.
func (w *writer) deliver(ctx context.Context, t target, messages ...*devices.Message) devices.Result {
	if err := ctx.Err(); err != nil {
		return devices.Cancel(err)
	}
	if err := w.write(ctx, t, messages); err != nil {
		return judge(err)
	}
	for _, m := range messages {
		m.Log(slog.LevelInfo, "written to "+t.path)
	}
	return devices.Pass()
}

func (w *writer) write(ctx context.Context, t target, messages []*devices.Message) error {
	if w.outside != nil {
		body := messages[0].Body()
		if w.Append {
			body = records(messages)
		}
		return w.outside(ctx, devices.Sending{Target: t.path, Body: body}).Err()
	}
	w.making.Lock()
	err := makeFolder(filepath.Dir(t.path))
	w.making.Unlock()
	switch {
	case err != nil:
		return err
	case w.Append:
		return w.appender.append(ctx, t, records(messages))
	}
	return w.replacer.replace(t, messages[0].Body())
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
