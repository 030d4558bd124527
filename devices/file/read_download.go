package file

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"syscall"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// A download is a local copy of a remote file, for a split. The split reads its file several times, and
// takes a read error for a broken file. With a copy, the file crosses the network once, and a lost
// connection happens before the split begins. After an outage other files are copied too, so that
// no bytes are lost with the next connection.
type download struct {
	// path and info are those of the remote file.
	path string
	info fs.FileInfo
	file *os.File
	// size counts the bytes in file, and hash has their digest.
	size int64
	hash hash.Hash
}

// errNoTempFile is an outage: the fault is this machine's, and not the remote file's.
var errNoTempFile = errors.New("a download cannot be stored in the temporary folder; free some space there, or set TMPDIR")

func newDownload(path string, info fs.FileInfo) (*download, error) {
	file, err := os.CreateTemp("", "sluice-download-*")
	if err != nil {
		return nil, tempFileError(err)
	}
	_ = os.Remove(file.Name()) // so that a crash leaves nothing. Windows refuses this until Close
	return &download{path: path, info: info, file: file, hash: sha256.New()}, nil
}

func tempFileError(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // the name changes with each try
	}
	return fmt.Errorf("%w: %w", errNoTempFile, err)
}

func (d *download) Write(data []byte) (int, error) {
	n, err := d.file.Write(data)
	d.hash.Write(data[:n])
	d.size += int64(n)
	if err != nil {
		return n, tempFileError(err)
	}
	return n, nil
}

func (d *download) ReadAt(to []byte, offset int64) (int, error) { return d.file.ReadAt(to, offset) }

func (d *download) Close() error {
	err := d.file.Close()
	_ = os.Remove(d.file.Name()) // it is gone already, except on Windows
	return err
}

// download copies a claimed remote file, and returns its digest. After an outage, the next call continues the copy.
func (r *reader) download(ctx context.Context, c claim, f *claimedFile) (digest string, err error) {
	d, err := r.startDownload(c.pathOf(f.Name()), f.FileInfo)
	if err != nil {
		return "", err
	}
	err = c.copyFile(ctx, d, f.FileInfo, d.size)
	if err == nil {
		f.stream = d
		return fmt.Sprintf("%x", d.hash.Sum(nil)), nil
	}
	if c.root.Outage() != nil && d.size > 0 {
		r.dropDownload()
		r.interrupted = d
		return "", err
	}
	_ = d.Close() // its content is not needed
	if errors.Is(err, syscall.ENOSPC) && devices.Size(d.size) > r.env.MaxBody {
		// There is room for any ordinary file, so only this one fails.
		return "", fmt.Errorf("has %d bytes, and the temporary folder has room for only %d; set TMPDIR to a larger one", f.Size(), d.size)
	}
	return "", err
}

// downloadBody is download for a file that is emitted as a body.
func (r *reader) downloadBody(ctx context.Context, c claim, f *claimedFile) (digest string, err error) {
	digest, err = r.download(ctx, c, f)
	if err != nil {
		return "", err
	}
	f.body = make([]byte, f.Size())
	if _, err := f.stream.ReadAt(f.body, 0); err != nil {
		return "", tempFileError(err)
	}
	return digest, nil
}

// keepDownload keeps the complete download of a batch's only file for the next round, after an
// outage that came before the file was emitted.
func (r *reader) keepDownload(files []*claimedFile) {
	if len(files) != 1 {
		return
	}
	if d, is := files[0].stream.(*download); is {
		r.dropDownload()
		r.interrupted = d
		files[0].stream = nil
	}
}

// startDownload returns the interrupted download of this file, or else a new one.
func (r *reader) startDownload(path string, info fs.FileInfo) (*download, error) {
	d := r.interrupted
	if d == nil || d.path != path || !filesys.Unchanged(d.info, info) {
		return newDownload(path, info)
	}
	r.interrupted = nil
	return d, nil
}

// dropDownload deletes the interrupted download, if there is one.
func (r *reader) dropDownload() {
	if r.interrupted != nil {
		_ = r.interrupted.Close() // its content is not needed
		r.interrupted = nil
	}
}
