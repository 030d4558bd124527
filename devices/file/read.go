package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// readFlags keep the opening of a pipe from blocking.
	readFlags = os.O_RDONLY | syscall.O_NONBLOCK
	// lastWait is how long a stop waits for a verdict. Claimed files are safe without one.
	lastWait = 2 * time.Second
)

type reader struct {
	ReadConfig
	env devices.Env
	// claims is the folder of this channel's claims, within the watched one.
	claims string
	// seen has the files of the last look, by name.
	seen map[string]sighting
	// judged has the verdicts on claimed files that could not be moved aside
	// yet, by path, so that they are not emitted again. nil means stored.
	judged map[string]error
	// trouble is this round's first fault that held up one file only.
	trouble error
}

func newReader(c ReadConfig, env devices.Env) *reader {
	channel, _ := escapeName("", env.Channel) // it never fails
	return &reader{ReadConfig: c, env: env, claims: filepath.Join(claimsFolder, channel), judged: map[string]error{}}
}

// IsSingleton implements [devices.Singleton].
func (r *reader) IsSingleton() bool { return r.Singleton }

func (r *reader) Run(ctx context.Context, emit devices.Emit) error {
	finishing, cancel := context.WithCancel(devices.Grace(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { backoff.Sleep(finishing, lastWait); cancel() })()
	store := func(messages []*devices.Message) []devices.Verdict { return emit(finishing, messages...) }
	for {
		r.trouble = nil
		err := cmp.Or(r.round(ctx, store), r.trouble)
		if err != nil {
			err = fmt.Errorf("cannot take files from %s: %w", r.Folder, err)
		}
		if ctx.Err() == nil {
			r.env.Health(err)
		}
		if !backoff.Sleep(ctx, r.Poll) {
			return nil
		}
	}
}

// note keeps a fault for the device's health. A file that has gone is none,
// since its writer or another node may take it away at any time.
func (r *reader) note(err error) {
	if r.trouble == nil && !errors.Is(err, fs.ErrNotExist) {
		r.trouble = err
	}
}

type storeFunc func([]*devices.Message) []devices.Verdict

// round finishes the claims that were left, and then takes all complete files.
// It stops at a fault that is not one file's own, which keeps their order.
func (r *reader) round(ctx context.Context, store storeFunc) error {
	// It is opened anew each round, since a mount may come and go.
	root, err := os.OpenRoot(r.Folder)
	if err != nil {
		return err
	}
	defer root.Close()
	left, err := list(root, r.claims)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, id := range slices.DeleteFunc(left, isTemporary) {
		if err := cmp.Or(r.settle(ctx, claim{root, filepath.Join(r.claims, id)}, store), ctx.Err()); err != nil {
			return err
		}
	}

	files, err := r.look(root)
	if len(files) > 0 {
		err = root.MkdirAll(r.Done, folderMode) // so that files stay in sight if it cannot be made
	}
	for len(files) > 0 && err == nil && ctx.Err() == nil {
		var c claim
		if c, err = newClaim(root, r.claims); err != nil {
			break
		}
		for n, size := 0, devices.Size(0); len(files) > 0 && n < claimFiles && size < claimBytes; n++ {
			r.note(blameMove(files[0].Name(), c.add(files[0])))
			size, files = size+devices.Size(files[0].Size()), files[1:]
		}
		err = r.settle(ctx, c, store)
	}
	return err
}

// blameMove leaves a claim's name out of a fault, which would look new at every try.
func blameMove(name string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: "move", Path: name, Err: errno}
	}
	return err
}

// settle stores a claim's files and moves them aside. Two nodes may settle one
// claim at once, since they give its files the same ids.
func (r *reader) settle(ctx context.Context, c claim, store storeFunc) (outage error) {
	files, err := r.contents(c)
	if err == nil && len(files) > 0 {
		err = c.sync()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var size devices.Size
	for _, info := range files {
		if n := devices.Size(info.Size()); n <= r.env.MaxBody {
			size += n
		}
	}
	hold, err := r.env.Memory.Take(ctx, size)
	if err != nil {
		return err
	}
	defer hold.Release()
	var names []string
	var messages []*devices.Message
	for _, info := range files {
		if verdict, known := r.judged[c.pathOf(info.Name())]; known {
			r.putAside(c, info.Name(), verdict)
			continue
		}
		switch m, err := r.load(c, info); {
		case err == nil:
			names, messages = append(names, info.Name()), append(messages, m)
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM):
			return err
		case !errors.Is(err, fs.ErrNotExist):
			r.putAside(c, info.Name(), err)
		}
	}
	if len(messages) > 0 {
		for i, verdict := range store(messages) {
			if verdict.Err == nil || devices.IsPermanent(verdict.Err) {
				r.putAside(c, names[i], verdict.Err)
			} else {
				outage = cmp.Or(outage, verdict.Err)
			}
		}
	}
	_ = c.root.Remove(c.path) // it stays for the next round unless it is empty
	return outage
}

// contents returns a claim's files in order, after finishing what a crash cut short.
func (r *reader) contents(c claim) (files []fs.FileInfo, err error) {
	names, err := list(c.root, c.path)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if marked := r.markedBy(name); marked != "" {
			names[i] = marked
			if err := c.redeem(name, marked); err != nil {
				r.note(blameMove(marked, err))
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.DeleteFunc(slices.Compact(names), isTemporary) {
		if info, err := c.root.Lstat(c.pathOf(name)); err == nil {
			files = append(files, info)
		} else {
			r.note(err)
		}
	}
	slices.SortFunc(files, r.compare)
	return files, nil
}

func (r *reader) load(c claim, info fs.FileInfo) (*devices.Message, error) {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, errors.New("the file is a link, and links are not followed")
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("it %w", errNotRegular)
	case devices.Size(info.Size()) > r.env.MaxBody:
		return nil, fmt.Errorf("the file has %d bytes, and the server's --max-body is %s", info.Size(), units.FormatSize(r.env.MaxBody))
	}
	body := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	f, err := c.root.OpenFile(c.pathOf(info.Name()), readFlags, 0)
	if err == nil {
		defer f.Close()
		_, err = body.ReadFrom(io.LimitReader(f, info.Size()+1))
	}
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		err = fault.Err
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the file cannot be read: %w", err)
	case int64(body.Len()) != info.Size():
		return nil, errors.New("the file was still being written; raise settle, or use a marker")
	}
	m := devices.NewMessage(body.Bytes())
	m.SourceID = c.id() + "/" + info.Name()
	m.Meta = devices.Metadata{
		"file_name":     devices.Text(info.Name()),
		"file_size":     devices.Number(strconv.Itoa(body.Len())),
		"file_modified": devices.Text(info.ModTime().UTC().Format(time.RFC3339)),
	}
	return m, nil
}

// putAside moves a claimed file to done, or to failed if there is a reason.
func (r *reader) putAside(c claim, name string, reason error) {
	var err error
	var to string
	if reason == nil {
		_, err = c.release(name, r.Done)
	} else if to, err = c.reject(name, r.Failed, reason); err == nil {
		r.env.Log.Warn("a file failed, and is set aside", "file", filepath.Join(r.Folder, to), "reason", reason.Error())
	}
	if delete(r.judged, c.pathOf(name)); err != nil && !c.isFree(c.pathOf(name)) {
		r.judged[c.pathOf(name)] = reason
		r.trouble = cmp.Or(r.trouble, fmt.Errorf("%s cannot be moved aside: %w", c.pathOf(name), err))
	}
}
