package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

var errChanged = errors.New("changed after it was taken")

// A claimedFile is a file in a claim that has not been moved to done or failed
// yet.
type claimedFile struct {
	fs.FileInfo
	record record
	body   []byte
	// stream is the open file or its download, if there is one. A split reads it in place of a body.
	stream stream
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
	r.forgetMoved(c, infos)
	batchSize := max(len(infos), 1)
	if r.isRecovering() {
		batchSize = 1
	}
	for batch := range slices.Chunk(infos, batchSize) {
		if err := r.processFiles(ctx, c, batch, store); err != nil {
			return err
		}
	}
	_ = c.root.RemoveFolder(c.path) // it stays for the next round unless it is empty
	return c.root.Outage()
}

// isRecovering reports whether the last round lost its connection. This one may be lost too, so files are
// then stored one at a time, and each is read as a download, which the next round can continue.
func (r *reader) isRecovering() bool { return r.outages > 0 && r.location.isRemote() }

// processFiles stores some of a claim's files in one commit, and moves them to done or failed.
func (r *reader) processFiles(ctx context.Context, c claim, infos []fs.FileInfo, store storeFunc) error {
	var size devices.Size
	for _, info := range infos {
		if n := devices.Size(info.Size()); 0 < n && n <= r.env.MaxBody && !r.env.Streams {
			size += n
		}
	}
	reservation, err := r.env.Memory.Take(ctx, size)
	if err != nil {
		return err
	}
	defer reservation.Release()
	files, err := r.loadAll(ctx, c, infos)
	defer closeAll(files)
	if c.root.Outage() != nil {
		r.keepDownload(files)
		return c.root.Outage()
	}
	if err != nil {
		return err
	}
	outage := r.emit(c, files, store)
	if outage == nil {
		// Emit again, to store an errored message for each file that the channel
		// has just refused.
		outage = r.emit(c, files, store)
	}
	closeAll(files) // Windows cannot move an open file
	for _, f := range files {
		if f.stored {
			r.moveAside(c, f)
		}
	}
	if len(files) > 0 && !isObject(files[0].FileInfo) {
		r.rechecks[c.id()] = time.Now()
		r.recordFileErr(c.syncRecords())
	}
	return cmp.Or(outage, c.root.Outage())
}

// forgetMoved drops the state of a claim's files that have left it, as after a move whose answer was lost.
func (r *reader) forgetMoved(c claim, present []fs.FileInfo) {
	maps.DeleteFunc(r.unmoved, func(path string, _ *claimedFile) bool {
		name, isOfClaim := strings.CutPrefix(path, c.path+"/")
		return isOfClaim && !slices.ContainsFunc(present, func(info fs.FileInfo) bool { return info.Name() == name })
	})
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
			if err := c.finishAdd(name, marked); err != nil {
				r.recordFileErr(moveError(marked, err))
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.DeleteFunc(slices.Compact(names), isTemporary) {
		if info, err := c.root.Stat(c.pathOf(name)); err == nil {
			files = append(files, info)
		} else {
			r.recordFileErr(err)
		}
	}
	slices.SortFunc(files, r.compare)
	return files, c.root.Outage()
}

// loadAll reads a claim's files, and saves a record of each that has none yet.
// The caller must close the files, also after an error.
func (r *reader) loadAll(ctx context.Context, c claim, infos []fs.FileInfo) (files []*claimedFile, err error) {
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
		f := &claimedFile{FileInfo: info}
		digest, err := r.load(ctx, c, f)
		if isTemporaryReadError(err) || c.root.Outage() != nil {
			return append(files, f), cmp.Or(c.root.Outage(), err)
		}
		if errors.Is(err, fs.ErrNotExist) && c.isAbsent(c.pathOf(info.Name())) {
			continue
		}
		f.fault = err
		rec, known := records[info.Name()]
		switch {
		case known && info.Size() != rec.size:
			f.fault = fmt.Errorf("%w, from %d to %d bytes, so what was read of it may be incomplete", errChanged, rec.size, info.Size())
		case err != nil, isObject(info):
		case known && digest != rec.digest:
			f.fault = fmt.Errorf("%w, so what was read of it may be wrong", errChanged)
		case known:
			f.record = rec
			f.stored = rec.path != ""
		default:
			f.record = record{name: info.Name(), size: info.Size(), modified: info.ModTime().UnixNano(), digest: digest}
			added = append(added, f.record)
		}
		files = append(files, f)
	}
	return files, c.saveRecords(added)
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
	if object, is := f.FileInfo.(filesys.Object); is {
		id = object.UploadID() + "/" + f.Name()
	}
	if f.fault == nil {
		m := newMessage(id, f, f.body)
		if r.env.Streams {
			m.File = io.NewSectionReader(f.stream, 0, f.Size())
		}
		return m
	}
	m := newMessage(id+"/failed", f, nil)
	m.Fault = fmt.Sprintf("%v. It is kept in %s; move it back to have it read again", f.reason(), r.location.join(r.Failed))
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
		err = c.moveToDone(f, r.Done)
	} else {
		var to string
		to, err = c.moveToFailed(f.Name(), r.Failed, f.reason())
		if err == nil {
			r.env.Log.Warn("a file failed, and was moved to the folder for failed files", "file", r.location.join(to), "reason", f.reason().Error())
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
