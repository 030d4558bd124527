package sftpfs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pkg/sftp"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

const (
	maxNameLength = 255
	// renameMemory is how long a missing temporary file proves that its rename has happened.
	renameMemory = 30 * time.Minute
	// abandonedAfter is the age at which a sweep deletes a temporary file. The age comes from the
	// server's clock, so it exceeds renameMemory by more than any error in a time zone.
	abandonedAfter = 24 * time.Hour
	sweepInterval  = time.Hour
)

// Put implements [filesys.Remote]. It writes a temporary file, and renames it.
func (s *System) Put(ctx context.Context, u filesys.Upload) error {
	if slices.ContainsFunc(strings.Split(u.Path, "/"), func(name string) bool { return len(name) > maxNameLength }) {
		return devices.Permanent(filesys.ErrNameTooLong)
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	target := serverPath(u.Path)
	earlier, isRepeat := s.tries.find(u)
	if isRepeat {
		// A temporary file that can be removed has not been renamed, and now never will be.
		err := conn.call(ctx, func(client *sftp.Client) error { return client.Remove(earlier.temp) })
		if isOutage(err) {
			return err
		}
		if earlier.renameSent && errors.Is(err, fs.ErrNotExist) {
			s.tries.forget(u)
			return nil
		}
	}
	if s.sweeps.Start(path.Dir(target), sweepInterval) {
		_ = conn.call(ctx, func(client *sftp.Client) error { return sweep(client, path.Dir(target)) }) // the next sweep tries again
	}

	current := try{temp: tempBeside(target), began: time.Now()}
	err = conn.call(ctx, func(client *sftp.Client) error { return writeTemp(client, current.temp, target, u.Body) })
	if err == nil {
		err = conn.call(ctx, func(client *sftp.Client) error {
			current.renameSent = true
			return replace(client, current.temp, target)
		})
	}
	if isOutage(err) {
		s.tries.remember(u, current)
		if current.renameSent {
			return devices.Unanswered(err)
		}
		return err
	}
	s.tries.forget(u)
	if err != nil {
		_ = conn.call(ctx, func(client *sftp.Client) error { return client.Remove(current.temp) }) // or a sweep removes it
	}
	return classify(err)
}

// classify marks the server's answer. The protocol has few codes: a full disk and a name that the
// server dislikes give the same one, and a permission may be missing in only one folder.
func classify(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, filesys.ErrNotRegular):
		return devices.Permanent(fmt.Errorf("what has this name %w", err))
	case hasStatus(err, sftp.ErrSSHFxBadMessage):
		return devices.Permanent(fmt.Errorf("the server does not accept the name: %w", err))
	case hasStatus(err, sftp.ErrSSHFxFailure):
		return devices.Doubtful(devices.Transient(fmt.Errorf("%w; the server's disk may be full, or it may not accept the name", err)))
	}
	return devices.Doubtful(err)
}

func tempBeside(target string) string {
	return path.Join(path.Dir(target), filesys.TempPrefix+rand.Text()+filesys.TempSuffix)
}

// writeTemp writes the file that is to replace target. It gets the mode of the file that is there.
func writeTemp(client *sftp.Client, temp, target string, body []byte) error {
	old, err := client.Lstat(target)
	switch {
	case err == nil && !old.Mode().IsRegular():
		return filesys.ErrNotRegular
	case errors.Is(err, fs.ErrNotExist):
		if err := client.MkdirAll(path.Dir(target)); err != nil {
			return err
		}
	}
	// Any other error is ignored, because a server may let a user write files but not see them.
	file, err := client.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if old != nil {
		_ = file.Chmod(old.Mode().Perm()) // not every server has modes
	}
	_, err = file.Write(body)
	if err == nil {
		err = syncFile(file)
	}
	return closeFile(file, err)
}

// replace renames temp to target. Without posix-rename, a file that is there must first be moved away.
func replace(client *sftp.Client, temp, target string) error {
	if _, can := client.HasExtension("posix-rename@openssh.com"); can {
		return client.PosixRename(temp, target)
	}
	err := client.Rename(temp, target)
	if err == nil || !isAnswer(err) {
		return err
	}
	old := tempBeside(target)
	if client.Rename(target, old) != nil {
		return err
	}
	err = client.Rename(temp, target)
	if err != nil {
		_ = client.Rename(old, target) // if this fails too, the next try writes the file
		return err
	}
	_ = client.Remove(old) // or a sweep removes it
	return nil
}

// sweep deletes the temporary files that crashes have left in a folder.
func sweep(client *sftp.Client, folder string) error {
	infos, err := client.ReadDir(folder)
	for _, info := range infos {
		if filesys.IsTemp(info.Name()) && info.Mode().IsRegular() && time.Since(info.ModTime()) > abandonedAfter {
			_ = client.Remove(path.Join(folder, info.Name()))
		}
	}
	return err
}

// A try is one attempt at an upload.
type try struct {
	temp       string
	began      time.Time
	renameSent bool
}

// interruptedTries has the last try of each upload whose connection was lost. The next try learns
// from its temporary file whether the upload is done, even if the partner has taken the file since.
type interruptedTries struct {
	mu       sync.Mutex
	byUpload map[[2]string]try
}

func (t *interruptedTries) remember(u filesys.Upload, interrupted try) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byUpload == nil {
		t.byUpload = map[[2]string]try{}
	}
	maps.DeleteFunc(t.byUpload, func(_ [2]string, old try) bool { return time.Since(old.began) > renameMemory })
	if u.Delivery != "" {
		t.byUpload[[2]string{u.Delivery, u.Path}] = interrupted
	}
}

func (t *interruptedTries) find(u filesys.Upload) (try, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	earlier, found := t.byUpload[[2]string{u.Delivery, u.Path}]
	return earlier, found && time.Since(earlier.began) <= renameMemory
}

func (t *interruptedTries) forget(u filesys.Upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byUpload, [2]string{u.Delivery, u.Path})
}
