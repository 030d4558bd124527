package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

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
