package file

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/internal/units"
)

// A stream is an open file that a split reads.
type stream interface {
	io.ReaderAt
	io.Closer
}

// load reads a file once, and returns its digest. It keeps the body, or a stream if a split reads it directly.
func (r *reader) load(ctx context.Context, c claim, f *claimedFile) (digest string, err error) {
	switch {
	case f.Mode()&fs.ModeSymlink != 0:
		return "", errors.New("is a link, and links are not followed")
	case !f.Mode().IsRegular():
		return "", filesys.ErrNotRegular
	case f.Size() < 0:
		return "", errors.New("has no valid size")
	case r.env.Streams && r.location.isRemote():
		return r.download(ctx, c, f)
	case r.env.Streams:
		return c.openStream(ctx, f)
	case devices.Size(f.Size()) > r.env.MaxBody:
		const text = "has %d bytes, and the server's --max-body is %s; a split directly after the source reads a file of any size"
		return "", fmt.Errorf(text, f.Size(), units.FormatSize(r.env.MaxBody))
	case r.isRecovering():
		return r.downloadBody(ctx, c, f)
	}
	body := bytes.NewBuffer(make([]byte, 0, f.Size()))
	hash := sha256.New()
	if err := c.copyFile(ctx, io.MultiWriter(hash, body), f.FileInfo, 0); err != nil {
		return "", err
	}
	f.body = body.Bytes()
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// openStream reads a local file for its digest, and leaves it open.
func (c claim) openStream(ctx context.Context, f *claimedFile) (digest string, err error) {
	opened, err := c.root.Open(c.pathOf(f.Name()), f.FileInfo, 0)
	if err != nil {
		return "", readError(err)
	}
	hash := sha256.New()
	if err := copyExactly(ctx, hash, opened, f.Size()); err != nil {
		_ = opened.Close() // nothing was written
		return "", err
	}
	f.stream = opened.(stream)
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// copyFile copies a claimed file from an offset to its end.
func (c claim) copyFile(ctx context.Context, to io.Writer, info fs.FileInfo, offset int64) error {
	opened, err := c.root.Open(c.pathOf(info.Name()), info, offset)
	if err != nil {
		return readError(err)
	}
	defer opened.Close()
	return copyExactly(ctx, to, opened, info.Size()-offset)
}

// copyExactly copies a file that must have the given size. It stops within a large file when ctx ends.
func copyExactly(ctx context.Context, to io.Writer, from io.Reader, size int64) error {
	const step = 4 << 20
	from = io.LimitReader(from, size+1)
	for {
		n, err := io.CopyN(to, from, step)
		size -= n
		switch {
		case errors.Is(err, io.EOF) && size == 0:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w, while it was being read", errChanged)
		case errors.Is(err, errNoTempFile):
			return err
		case err != nil:
			return readError(err)
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
}

func readError(err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		err = fault.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// isTemporaryReadError reports whether a read failed for a temporary reason
// that is not caused by the file.
func isTemporaryReadError(err error) bool {
	return errors.Is(err, syscall.EMFILE) ||
		errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.ENOMEM) ||
		errors.Is(err, syscall.EWOULDBLOCK) ||
		errors.Is(err, errNoTempFile) ||
		errors.Is(err, context.Canceled)
}

func closeAll(files []*claimedFile) {
	for _, f := range files {
		if f.stream != nil {
			_ = f.stream.Close() // nothing was written
			f.stream = nil
		}
	}
}
