package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	// readFlags prevent the opening of a pipe from blocking.
	readFlags = os.O_RDONLY | syscall.O_NONBLOCK
	// stopEmitTimeout is how long a stop waits for a verdict. Claimed files are
	// safe without one: the next run emits them again.
	stopEmitTimeout = 2 * time.Second
)

// A reader is a file-read device. Only the goroutine of Run uses its fields.
type reader struct {
	ReadConfig
	env devices.Env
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
	// watcher detects writers. watch is the folder's id in it.
	watcher *writerWatcher
	watch   watchID
	// watchErrLogged is true once the log says why the folder cannot be watched.
	watchErrLogged bool
	// fileErr is this round's first error that affected only one file.
	fileErr error
}

func newReader(c ReadConfig, env devices.Env, shared *writerWatcher) *reader {
	shared.retain()
	return &reader{
		ReadConfig: c,
		env:        env,
		claims:     claimsOf(env.ChannelID),
		watcher:    shared,
		unmoved:    map[string]*claimedFile{},
		rechecks:   map[string]time.Time{},
	}
}

func claimsOf(channel string) string {
	name, _ := escapeName("", channel) // it never fails
	return filepath.Join(claimsFolder, name)
}

// Close implements [io.Closer].
func (r *reader) Close() error {
	r.watcher.release()
	return nil
}

// IsSingleton implements [devices.Singleton].
func (r *reader) IsSingleton() bool { return r.Singleton }

// Run implements [devices.Source].
func (r *reader) Run(ctx context.Context, emit devices.Emit) error {
	emitCtx, cancel := context.WithCancel(devices.Grace(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() {
		backoff.Sleep(emitCtx, stopEmitTimeout)
		cancel()
	})
	defer stop()
	store := func(messages []*devices.Message) []devices.Verdict { return emit(emitCtx, messages...) }
	for {
		r.fileErr = nil
		err := r.round(ctx, store)
		if err == nil {
			err = r.fileErr
		}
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

// recordFileErr keeps an error for the device's health. A missing file is not
// an error, because its writer or another node may remove it at any time.
func (r *reader) recordFileErr(err error) {
	if r.fileErr == nil && !errors.Is(err, fs.ErrNotExist) {
		r.fileErr = err
	}
}

type storeFunc func([]*devices.Message) []devices.Verdict

// round finishes the claims that earlier rounds left, and then takes all
// complete files. It stops at an error that is not specific to one file, so the
// files stay in order.
func (r *reader) round(ctx context.Context, store storeFunc) error {
	// The folder is opened in each round, because it may be unmounted and mounted
	// again.
	root, err := os.OpenRoot(r.Folder)
	if err != nil {
		return err
	}
	defer root.Close()
	r.watchFolder()
	r.recheck(root)
	left, err := list(root, r.claims)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, id := range slices.DeleteFunc(left, isTemporary) {
		c := claim{root, filepath.Join(r.claims, id)}
		if err := r.processClaim(ctx, c, store); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}

	files, err := r.scan(root)
	if len(files) > 0 {
		// If the done folder cannot be made, claim nothing, so the files stay visible.
		err = root.MkdirAll(r.Done, folderMode)
	}
	for len(files) > 0 && err == nil && ctx.Err() == nil {
		files, err = r.claimAndStore(ctx, root, files, store)
	}
	return err
}

// watchFolder makes sure that the folder is watched for writers, even after it
// has been replaced.
func (r *reader) watchFolder() {
	var err error
	r.watch, err = r.watcher.watch(r.Folder)
	if err != nil && !r.watchErrLogged {
		r.env.Log.Warn("the folder cannot be watched with inotify, so files that other users are still writing may not be detected", "folder", r.Folder, "error", err)
	}
	r.watchErrLogged = err != nil
}

// claimAndStore moves the first files into a new claim, and processes that
// claim. It returns the remaining files.
func (r *reader) claimAndStore(ctx context.Context, root *os.Root, files []seenFile, store storeFunc) ([]seenFile, error) {
	c, err := newClaim(root, r.claims)
	if err != nil {
		return nil, err
	}
	var size devices.Size
	for n := 0; len(files) > 0 && n < maxClaimFiles && size < maxClaimBytes; n++ {
		s := files[0]
		files = files[1:]
		// Check the file again, because the earlier claims may have taken a long
		// time.
		now, err := root.Lstat(s.Name())
		if err != nil {
			r.recordFileErr(err)
			continue
		}
		if !unchanged(s.FileInfo, now) || r.hasWriter(root, now) {
			if r.Order == byName {
				files = nil
			}
			continue
		}
		size += devices.Size(s.Size())
		err = moveError(s.Name(), c.add(s))
		r.recordFileErr(err)
		if err == nil {
			delete(r.seen, s.Name())
		} else if errors.Is(err, fs.ErrPermission) {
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
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: "move", Path: name, Err: errno}
	}
	return err
}
