package file

import (
	"cmp"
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
	// judged has what is known of claimed files that could not be moved aside
	// yet, by path, so that they are not emitted again.
	judged map[string]*claimedFile
	// rechecks has the time at which each claim's stored files are next checked, by
	// its id. listed is when the claims were last looked up on the disk.
	rechecks map[string]time.Time
	listed   time.Time
	// activity shows the writers in the folder that it knows as watch.
	activity *activity
	watch    watchID
	// unwatched says that the log has been told why activity cannot follow the folder.
	unwatched bool
	// trouble is this round's first fault that held up one file only.
	trouble error
}

func newReader(c ReadConfig, env devices.Env, shared *activity) *reader {
	shared.retain()
	return &reader{
		ReadConfig: c, env: env, claims: claimsOf(env.ChannelID), activity: shared,
		judged: map[string]*claimedFile{}, rechecks: map[string]time.Time{},
	}
}

func claimsOf(channel string) string {
	name, _ := escapeName("", channel) // it never fails
	return filepath.Join(claimsFolder, name)
}

// Close implements [io.Closer].
func (r *reader) Close() error {
	r.activity.release()
	return nil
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
	r.follow()
	r.recheck(root)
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
		files, err = r.take(ctx, root, files, store)
	}
	return err
}

// follow makes sure that the folder's writers are followed, also after it has been replaced.
func (r *reader) follow() {
	var err error
	r.watch, err = r.activity.watch(r.Folder)
	if err != nil && !r.unwatched {
		r.env.Log.Warn("the folder cannot be watched with inotify, so other users' writers may go unseen", "folder", r.Folder, "error", err)
	}
	r.unwatched = err != nil
}

// take moves the first files into a new claim and settles it. It returns the files that are left.
func (r *reader) take(ctx context.Context, root *os.Root, files []sighting, store storeFunc) ([]sighting, error) {
	c, err := newClaim(root, r.claims)
	if err != nil {
		return nil, err
	}
	var size devices.Size
	for n := 0; len(files) > 0 && n < claimFiles && size < claimBytes; n++ {
		s := files[0]
		files = files[1:]
		// The claims before this one may have taken long.
		now, err := root.Lstat(s.Name())
		if err != nil {
			r.note(err)
			continue
		}
		if !unchanged(s.FileInfo, now) || r.hasWriter(root, now) {
			if r.Order == byName {
				files = nil
			}
			continue
		}
		size += devices.Size(s.Size())
		err = blameMove(s.Name(), c.add(s))
		r.note(err)
		if err == nil {
			delete(r.seen, s.Name())
		} else if errors.Is(err, fs.ErrPermission) {
			r.reportUnmovable(s, err, store)
		}
	}
	return files, r.settle(ctx, c, store)
}

// reportUnmovable stores one errored message for a file that has to stay where it is.
func (r *reader) reportUnmovable(s sighting, cause error, store storeFunc) {
	if s.reported {
		return
	}
	m := newMessage(fmt.Sprintf("unmoved/%s/%d/%d", s.Name(), s.Size(), s.ModTime().UnixNano()), s, nil)
	m.Fault = fmt.Sprintf("the file %q cannot be taken: %v. It stays in %s, and is taken once Sluice may move it", s.Name(), errors.Unwrap(cause), r.Folder)
	s.reported = store([]*devices.Message{m})[0].Err == nil
	r.seen[s.Name()] = s
}

// blameMove leaves a claim's name out of a fault, which would look new at every try.
func blameMove(name string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: "move", Path: name, Err: errno}
	}
	return err
}
