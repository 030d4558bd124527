package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// stopTimeout is how long a stop waits for a verdict, and for the moves that follow it.
// Claimed files are safe without them: the next run emits them again.
const stopTimeout = 2 * time.Second

// A reader is a file-read device. Only the goroutine of Run uses its fields.
type reader struct {
	ReadConfig
	timing
	env      devices.Env
	location location
	system   filesys.System
	// claims is the folder of this channel's claims, relative to the watched
	// folder.
	claims string
	// seen has the files of the last scan, by name.
	seen map[string]seenFile
	// unmoved has the state of claimed files that have a verdict but are not
	// moved to done or failed yet, by path. It keeps them from being emitted
	// again.
	unmoved map[string]*claimedFile
	// rechecks has the time of the next check of each claim's stored files, by
	// the claim's id. listedAt is when the claims' records were last listed.
	rechecks map[string]time.Time
	listedAt time.Time
	// interrupted is the download that an outage has stopped, or nil.
	interrupted *download
	// outages counts the rounds in a row that could not reach the folder.
	outages int
	// fileErr is this round's first error that affected only one file.
	fileErr error
}

func newReader(c ReadConfig, env devices.Env, shared *writerWatcher) *reader {
	c.Done = filepath.ToSlash(c.Done)
	c.Failed = filepath.ToSlash(c.Failed)
	r := &reader{
		ReadConfig: c,
		timing:     timingOf(c),
		env:        env,
		location:   parseLocation(c.Folder),
		claims:     claimsOf(env.ChannelID),
		unmoved:    map[string]*claimedFile{},
		rechecks:   map[string]time.Time{},
	}
	if r.location.isRemote() {
		r.system = c.remote(r.location)
	} else {
		r.system = newLocalSystem(env.Log, shared)
	}
	return r
}

func claimsOf(channel string) string {
	name, _ := escapeName("", channel) // it never fails
	return path.Join(claimsFolder, name)
}

// Close implements [io.Closer].
func (r *reader) Close() error {
	r.dropDownload()
	return r.system.Close()
}

// IsSingleton implements [devices.Singleton].
func (r *reader) IsSingleton() bool { return r.Singleton }

// Run implements [devices.Source].
func (r *reader) Run(ctx context.Context, emit devices.Emit) error {
	defer r.dropDownload()
	r.seen = nil // nothing is known about the time since the last run
	graceCtx, cancel := context.WithCancel(devices.Grace(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() {
		backoff.Sleep(graceCtx, stopTimeout)
		cancel()
	})
	defer stop()
	store := func(messages []*devices.Message) []devices.Verdict { return emit(graceCtx, messages...) }
	for {
		err := r.round(ctx, graceCtx, store)
		if ctx.Err() == nil {
			r.env.Health(err)
		}
		if !backoff.Sleep(ctx, r.poll) {
			return nil
		}
	}
}

// recordFileErr keeps an error for the device's health. A missing file is not
// an error, because its writer or another node may remove it at any time.
func (r *reader) recordFileErr(err error) {
	if r.fileErr == nil && !errors.Is(err, fs.ErrNotExist) {
		r.fileErr = err
	}
}

type storeFunc func([]*devices.Message) []devices.Verdict

// round takes the files that are complete, and returns the error for the device's health.
// It starts nothing new after ctx ends, and gives up when graceCtx ends.
func (r *reader) round(ctx, graceCtx context.Context, store storeFunc) error {
	r.fileErr = nil
	// The folder is opened in each round, because it may be unmounted and mounted
	// again, or its connection may be lost.
	root, outage := r.system.Open(graceCtx, r.location.path)
	var err error
	if outage == nil {
		defer root.Close()
		err = r.takeFiles(ctx, root, store)
		outage = root.Outage()
	}
	r.countOutage(outage)
	if err := cmp.Or(outage, err, r.fileErr); err != nil {
		return fmt.Errorf("cannot take files from %s: %w", r.Folder, err)
	}
	return nil
}

// countOutage restarts the wait for all files to settle after a lasting outage, which may have
// stalled their uploads too. One failed round is not enough: a server may end every idle connection.
func (r *reader) countOutage(outage error) {
	if outage == nil {
		r.outages = 0
		return
	}
	r.outages++
	if r.outages > 1 {
		r.seen = nil
	}
}

// takeFiles finishes the claims that earlier rounds left, and then takes all
// complete files. It stops at an error that is not specific to one file, so the
// files stay in order.
func (r *reader) takeFiles(ctx context.Context, root filesys.Folder, store storeFunc) error {
	r.recheck(root)
	left, err := list(root, r.claims)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, id := range slices.DeleteFunc(left, isTemporary) {
		c := claim{root, path.Join(r.claims, id)}
		if err := c.finishCopies(); err != nil {
			return err
		}
		if err := r.processClaim(ctx, c, store); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	r.dropDownload()

	files, err := r.scan(root)
	if len(files) > 0 {
		// If the done folder cannot be made, claim nothing, so the files stay visible.
		err = root.MakeFolder(r.Done)
	}
	for len(files) > 0 && err == nil && ctx.Err() == nil {
		files, err = r.claimAndStore(ctx, root, files, store)
	}
	return err
}

// claimAndStore moves the first files into a new claim, and processes that
// claim. It returns the remaining files.
func (r *reader) claimAndStore(ctx context.Context, root filesys.Folder, files []seenFile, store storeFunc) ([]seenFile, error) {
	c, err := newClaim(root, r.claims)
	if err != nil {
		return nil, err
	}
	var size devices.Size
	for n := 0; len(files) > 0 && n < r.claimFiles && size < maxClaimBytes && ctx.Err() == nil; n++ {
		s := files[0]
		files = files[1:]
		// Check the file again, because the earlier claims may have taken a long
		// time.
		now, err := root.Stat(s.Name())
		if err == nil && (!filesys.Unchanged(s.FileInfo, now) || hasWriter(root, now)) {
			if r.Order == byName {
				files = nil
			}
			continue
		}
		if err == nil {
			size += devices.Size(s.Size())
			err = c.add(s)
		}
		if root.Outage() != nil {
			return nil, root.Outage()
		}
		err = moveError(s.Name(), err)
		r.recordFileErr(err)
		if err == nil {
			delete(r.seen, s.Name())
		} else if errors.Is(err, fs.ErrPermission) || devices.IsPermanent(err) {
			r.reportUnmovable(s, err, store)
		}
	}
	return files, r.processClaim(ctx, c, store)
}

// reportUnmovable stores one errored message for a file that cannot be moved.
func (r *reader) reportUnmovable(s seenFile, cause error, store storeFunc) {
	if s.reported {
		return
	}
	id := fmt.Sprintf("unmoved/%s/%d/%d", s.Name(), s.Size(), s.ModTime().UnixNano())
	m := newMessage(id, s, nil)
	m.Fault = fmt.Sprintf("the file %q cannot be taken: %v. It stays in %s, and is taken once Sluice may move it", s.Name(), errors.Unwrap(cause), r.Folder)
	verdicts := store([]*devices.Message{m})
	s.reported = verdicts[0].Err == nil
	r.seen[s.Name()] = s
}

// moveError removes the claim's name from an error. That name changes with each
// try, so one lasting error would look like many.
func moveError(name string, err error) error {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		return &fs.PathError{Op: "move", Path: name, Err: link.Err}
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: "move", Path: name, Err: inner.Err}
	}
	return err
}
