package sftpfs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pkg/sftp"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

const (
	maxNameLength = 255
	// renameMemory is how long a missing temporary file proves that its rename has happened.
	renameMemory = 10 * time.Minute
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
	if earlier, found := s.tries.find(u); found {
		done, err := resume(ctx, conn, earlier, target)
		if err != nil {
			return err
		}
		s.tries.forget(u)
		if done {
			return nil
		}
		removeTemp(ctx, conn, earlier.temp)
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
	if err != nil {
		removeTemp(ctx, conn, current.temp)
	}
	return classify(err)
}

// resume repeats a rename that got no answer, and reports whether the upload is done. Its error is an outage.
func resume(ctx context.Context, conn *connection, earlier try, target string) (done bool, err error) {
	if !earlier.renameSent {
		return false, nil
	}
	err = conn.call(ctx, func(client *sftp.Client) error {
		err := replace(client, earlier.temp, target)
		if errors.Is(err, fs.ErrNotExist) {
			// The first rename has happened, unless the whole folder is missing.
			_, err = client.Stat(path.Dir(target))
		}
		return err
	})
	if isOutage(err) {
		return false, devices.Unanswered(err)
	}
	return err == nil, nil
}

// removeTemp deletes a temporary file. If that fails, a sweep deletes it.
func removeTemp(ctx context.Context, conn *connection, temp string) {
	_ = conn.call(ctx, func(client *sftp.Client) error { return client.Remove(temp) })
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
	if !isAnswer(err) || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	old := tempBeside(target)
	asideErr := client.Rename(target, old)
	if isAnswer(asideErr) {
		return err
	}
	if asideErr != nil {
		return asideErr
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
