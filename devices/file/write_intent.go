package file

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

const (
	intentAttribute = "user.sluice.append"
	intentFormat    = "%d %d %x"
	intentHead      = 32
)

// An intent describes an append that has started and is not synced yet. It is
// stored in an extended attribute of the file, or else in a hidden file beside
// it. An intent that is found later shows where a crash may have interrupted a
// write.
type intent struct {
	start, end int64
	// head is the first bytes of the write. They show whether the file has been rewritten since.
	head []byte
}

func newIntent(start int64, records []byte) intent {
	return intent{start, start + int64(len(records)), records[:min(len(records), intentHead)]}
}

// sidecarPath returns the path of a hidden file that belongs to the file at
// path.
func sidecarPath(path, ending string) string {
	digest := sha256.Sum256([]byte(filepath.Base(path)))
	return filepath.Join(filepath.Dir(path), fmt.Sprintf("%s%x%s", filesys.TempPrefix, digest[:12], ending))
}

func (i intent) save(file *os.File) error {
	text := fmt.Sprintf(intentFormat, i.start, i.end, i.head)
	if err := setAttribute(file, intentAttribute, text); err == nil {
		return nil
	}
	err := writeSidecar(file, sidecarPath(file.Name(), ".append"), bytes.NewBufferString(text))
	if errors.Is(err, fs.ErrPermission) {
		return nil // the file is writable but its folder is not, so append without an intent
	}
	return writeError(file.Name(), err)
}

// writeSidecar writes and syncs a file. It gets the permissions of the file
// that it belongs to.
func writeSidecar(file *os.File, path string, content io.Reader) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return syncAndClose(out, err)
}

// loadIntent returns the intent that an earlier write left, if there is one. An
// incomplete intent is returned as the zero value.
func loadIntent(file *os.File) (i intent, found bool) {
	text := attribute(file.Name(), intentAttribute)
	if text == "" {
		saved, err := os.ReadFile(sidecarPath(file.Name(), ".append"))
		if err != nil {
			return intent{}, false
		}
		text = string(saved)
	}
	if _, err := fmt.Sscanf(text, intentFormat, &i.start, &i.end, &i.head); err != nil {
		return intent{}, true
	}
	return i, true
}

// clearIntent removes the intent. A failure is harmless, because the intent of
// a complete write undoes nothing.
func clearIntent(file *os.File) {
	if err := removeAttribute(file, intentAttribute); err != nil {
		_ = os.Remove(sidecarPath(file.Name(), ".append"))
	}
}

// undoTornWrite removes the part of a write that a crash left behind, and
// returns the file's size. That write's messages did not pass, so they will be
// written again.
func undoTornWrite(file *os.File, log *slog.Logger) (size int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	size = info.Size()
	i, found := loadIntent(file)
	if !found {
		return size, nil
	}
	if i.start < size && size < i.end {
		size, err = i.undo(file, size, log)
		if err != nil {
			return 0, err
		}
	}
	clearIntent(file)
	return size, nil
}

// undo truncates the file to the start of the write, unless the bytes there are
// not that write's. It returns the new size.
func (i intent) undo(file *os.File, size int64, log *slog.Logger) (int64, error) {
	head := make([]byte, min(int64(len(i.head)), size-i.start))
	last := make([]byte, 1)
	_, errHead := file.ReadAt(head, i.start)
	_, errLast := file.ReadAt(last, size-1)
	if err := errors.Join(errHead, errLast); err != nil || !bytes.HasPrefix(i.head, head) {
		return size, err
	}
	details := []any{"file", file.Name(), "bytes", size - i.start}
	if last[0] == '\n' {
		// Keep a copy. Another program may have added lines since the crash, and
		// nothing would write those again.
		kept := sidecarPath(file.Name(), time.Now().UTC().Format("-20060102T150405.000000Z.torn"))
		if err := writeSidecar(file, kept, io.NewSectionReader(file, i.start, size-i.start)); err != nil {
			return 0, writeError(file.Name(), err)
		}
		details = append(details, "kept_in", kept)
	}
	if err := truncate(file, i.start); err != nil {
		return 0, err
	}
	log.Warn("removed an incomplete append that a crash left in a file", details...)
	return i.start, file.Sync()
}
