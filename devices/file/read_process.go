package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

var errChanged = errors.New("changed after it was taken")

// A claimedFile is a file in a claim that has not been moved to done or failed
// yet.
type claimedFile struct {
	fs.FileInfo
	record record
	body   []byte
	// fault is why it goes to failed. Its text is written to follow "the file
	// NAME".
	fault error
	// stored is true once its message is stored, or the errored message for its
	// fault.
	stored bool
}

// processClaim stores a claim's files and moves them to done or failed. It is
// safe for two nodes to process one claim at once, because they give its files
// the same ids.
func (r *reader) processClaim(ctx context.Context, c claim, store storeFunc) error {
	infos, err := r.contents(c)
	if err == nil && len(infos) > 0 {
		err = c.sync()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var size devices.Size
	for _, info := range infos {
		if n := devices.Size(info.Size()); n <= r.env.MaxBody {
			size += n
		}
	}
	reservation, err := r.env.Memory.Take(ctx, size)
	if err != nil {
		return err
	}
	defer reservation.Release()
	files, err := r.loadAll(c, infos)
	if err != nil {
		return err
	}
	outage := r.emit(c, files, store)
	if outage == nil {
		// Emit again, to store an errored message for each file that the channel
		// has just refused.
		outage = r.emit(c, files, store)
	}
	for _, f := range files {
		if f.stored {
			r.moveAside(c, f)
		}
	}
	if len(files) > 0 {
		r.rechecks[c.id()] = time.Time{}
		r.recordFileErr(c.syncRecords())
	}
	_ = c.root.Remove(c.path) // it stays for the next round unless it is empty
	return outage
}

// contents returns a claim's files in order. It first completes any move that a
// crash interrupted.
func (r *reader) contents(c claim) (files []fs.FileInfo, err error) {
	names, err := list(c.root, c.path)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if marked := r.markedBy(name); marked != "" {
			names[i] = marked
			if err := c.replaceMarker(name, marked); err != nil {
				r.recordFileErr(moveError(marked, err))
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.DeleteFunc(slices.Compact(names), isTemporary) {
		if info, err := c.root.Lstat(c.pathOf(name)); err == nil {
			files = append(files, info)
		} else {
			r.recordFileErr(err)
		}
	}
	slices.SortFunc(files, r.compare)
	return files, nil
}

// loadAll reads a claim's files, and saves a record of each that has none yet.
func (r *reader) loadAll(c claim, infos []fs.FileInfo) (files []*claimedFile, err error) {
	records, err := c.records()
	if err != nil {
		return nil, err
	}
	var added []record
	for _, info := range infos {
		if f := r.unmoved[c.pathOf(info.Name())]; f != nil {
			files = append(files, f)
			continue
		}
		body, err := r.load(c, info)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if isTemporaryReadError(err) {
			return nil, err
		}
		f := &claimedFile{FileInfo: info, fault: err}
		rec, known := records[info.Name()]
		switch {
		case known && info.Size() != rec.size:
			f.fault = fmt.Errorf("%w, from %d to %d bytes, so what was read of it may be incomplete", errChanged, rec.size, info.Size())
		case err != nil:
		case known && digestOf(body) != rec.digest:
			f.fault = fmt.Errorf("%w, so what was read of it may be wrong", errChanged)
		case known:
			f.record = rec
			f.body = body
			f.stored = rec.path != ""
		default:
			f.record = record{name: info.Name(), size: info.Size(), modified: info.ModTime().UnixNano(), digest: digestOf(body)}
			f.body = body
			added = append(added, f.record)
		}
		files = append(files, f)
	}
	return files, c.saveRecords(added)
}

// isTemporaryReadError reports whether a read failed for a temporary reason
// that is not caused by the file.
func isTemporaryReadError(err error) bool {
	return errors.Is(err, syscall.EMFILE) ||
		errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.ENOMEM) ||
		errors.Is(err, syscall.EWOULDBLOCK)
}

func (r *reader) load(c claim, info fs.FileInfo) ([]byte, error) {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, errors.New("is a link, and links are not followed")
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	case devices.Size(info.Size()) > r.env.MaxBody:
		return nil, fmt.Errorf("has %d bytes, and the server's --max-body is %s", info.Size(), units.FormatSize(r.env.MaxBody))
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
		return nil, fmt.Errorf("cannot be read: %w", err)
	case int64(body.Len()) != info.Size():
		return nil, fmt.Errorf("%w, while it was being read", errChanged)
	}
	return body.Bytes(), nil
}

// emit emits a message for each file that is not stored yet. It returns the
// first refusal that is temporary.
func (r *reader) emit(c claim, files []*claimedFile, store storeFunc) (outage error) {
	var sent []*claimedFile
	var messages []*devices.Message
	for _, f := range files {
		if !f.stored {
			sent = append(sent, f)
			messages = append(messages, r.messageOf(c, f))
		}
	}
	if len(messages) == 0 {
		return nil
	}
	verdicts := store(messages)
	for i, verdict := range verdicts {
		f := sent[i]
		f.body = nil
		switch {
		case verdict.Err == nil:
			f.stored = true
		case devices.IsPermanent(verdict.Err) && f.fault == nil:
			f.fault = fmt.Errorf("was refused: %w", verdict.Err)
			r.unmoved[c.pathOf(f.Name())] = f
		default:
			outage = cmp.Or(outage, verdict.Err)
		}
	}
	return outage
}

// messageOf returns a file's message, or the errored message for its fault. The
// errored message has a different source id, because the file's message may be
// stored already.
func (r *reader) messageOf(c claim, f *claimedFile) *devices.Message {
	id := c.id() + "/" + f.Name()
	if f.fault == nil {
		return newMessage(id, f, f.body)
	}
	m := newMessage(id+"/failed", f, nil)
	m.Fault = fmt.Sprintf("%v. It is kept in %s; move it back to have it read again", f.reason(), filepath.Join(r.Folder, r.Failed))
	return m
}

func (f *claimedFile) reason() error { return fmt.Errorf("the file %q %w", f.Name(), f.fault) }

func newMessage(sourceID string, info fs.FileInfo, body []byte) *devices.Message {
	m := devices.NewMessage(body)
	m.SourceID = sourceID
	m.Meta = devices.Metadata{
		"file_name":     devices.Text(info.Name()),
		"file_size":     devices.Number(strconv.FormatInt(info.Size(), 10)),
		"file_modified": devices.Text(info.ModTime().UTC().Format(time.RFC3339)),
	}
	return m
}

// moveAside moves a claimed file to done, or to failed if it has a fault.
func (r *reader) moveAside(c claim, f *claimedFile) {
	var err error
	if f.fault == nil {
		err = c.moveToDone(f.record, r.Done)
	} else {
		var to string
		to, err = c.moveToFailed(f.Name(), r.Failed, f.reason())
		if err == nil {
			r.env.Log.Warn("a file failed, and was moved to the folder for failed files", "file", filepath.Join(r.Folder, to), "reason", f.reason().Error())
		}
	}
	path := c.pathOf(f.Name())
	delete(r.unmoved, path)
	if err != nil && !c.isAbsent(path) {
		f.body = nil
		r.unmoved[path] = f
		r.fileErr = cmp.Or(r.fileErr, fmt.Errorf("%s cannot be moved aside: %w", path, err))
	}
}
