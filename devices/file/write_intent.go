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
)

const (
	intentAttribute = "user.sluice.append"
	intentFormat    = "%d %d %x"
	intentHead      = 32
)

// An intent describes an append that has begun and is not synced yet. It is kept
// in an extended attribute of the file, or else in a hidden file beside it. One
// that is found later shows where a crash may have cut a write short.
type intent struct {
	start, end int64
	// head is the first bytes of the write. They show whether the file has been rewritten since.
	head []byte
}

func newIntent(start int64, records []byte) intent {
	return intent{start, start + int64(len(records)), records[:min(len(records), intentHead)]}
}

// companion returns the path of a hidden file that belongs to another.
func companion(path, ending string) string {
	digest := sha256.Sum256([]byte(filepath.Base(path)))
	return filepath.Join(filepath.Dir(path), fmt.Sprintf("%s%x%s", tempPrefix, digest[:12], ending))
}

func (i intent) save(file *os.File) error {
	text := fmt.Sprintf(intentFormat, i.start, i.end, i.head)
	if setAttribute(file, intentAttribute, text) == nil {
		return nil
	}
	err := writeCompanion(file, companion(file.Name(), ".append"), bytes.NewBufferString(text))
	if errors.Is(err, fs.ErrPermission) {
		return nil // the file may be written and its folder not, which is no reason to stop
	}
	return blame(file.Name(), err)
}

// writeCompanion writes and syncs a file that is no more widely readable than the one it belongs to.
func writeCompanion(file *os.File, path string, content io.Reader) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return finish(out, err)
}

// loadIntent reports whether an intent was left. One that was itself cut short is empty.
func loadIntent(file *os.File) (i intent, found bool) {
	text := attribute(file.Name(), intentAttribute)
	if text == "" {
		saved, err := os.ReadFile(companion(file.Name(), ".append"))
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

// clearIntent may fail, since the intent of a whole write undoes nothing.
func clearIntent(file *os.File) {
	if removeAttribute(file, intentAttribute) != nil {
		_ = os.Remove(companion(file.Name(), ".append"))
	}
}

// undoTornWrite removes what a crash left of a write, and returns the file's
// size. The write's messages did not pass, so they are written again.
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

// undo cuts the file back to the write's start, unless other bytes stand there. It returns the new size.
func (i intent) undo(file *os.File, size int64, log *slog.Logger) (int64, error) {
	head, last := make([]byte, min(int64(len(i.head)), size-i.start)), make([]byte, 1)
	_, errHead := file.ReadAt(head, i.start)
	_, errLast := file.ReadAt(last, size-1)
	if err := errors.Join(errHead, errLast); err != nil || !bytes.HasPrefix(i.head, head) {
		return size, err
	}
	details := []any{"file", file.Name(), "bytes", size - i.start}
	if last[0] == '\n' {
		// Another program may have added lines since the crash, and nothing would write those again.
		kept := companion(file.Name(), time.Now().UTC().Format("-20060102T150405.000000Z.torn"))
		if err := writeCompanion(file, kept, io.NewSectionReader(file, i.start, size-i.start)); err != nil {
			return 0, blame(file.Name(), err)
		}
		details = append(details, "kept_in", kept)
	}
	if err := truncate(file, i.start); err != nil {
		return 0, err
	}
	log.Warn("an append that a crash cut short is removed from its file", details...)
	return i.start, file.Sync()
}
