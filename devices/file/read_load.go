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
	"github.com/sluice-engine/sluice/internal/units"
)

// load reads a file once, and returns its digest. It keeps the body, or the open file if a split reads it directly.
func (r *reader) load(ctx context.Context, c claim, f *claimedFile) (digest string, err error) {
	switch {
	case f.Mode()&fs.ModeSymlink != 0:
		return "", errors.New("is a link, and links are not followed")
	case !f.Mode().IsRegular():
		return "", errNotRegular
	case devices.Size(f.Size()) > r.env.MaxBody && !r.env.Streams:
		const text = "has %d bytes, and the server's --max-body is %s; a split directly after the source reads a file of any size"
		return "", fmt.Errorf(text, f.Size(), units.FormatSize(r.env.MaxBody))
	}
	opened, err := c.root.OpenFile(c.pathOf(f.Name()), readFlags, 0)
	if err != nil {
		return "", readError(err)
	}
	hash := sha256.New()
	var body *bytes.Buffer
	var to io.Writer = hash
	if !r.env.Streams {
		body = bytes.NewBuffer(make([]byte, 0, f.Size()))
		to = io.MultiWriter(hash, body)
	}
	size, err := copyWhile(ctx, to, io.LimitReader(opened, f.Size()+1))
	if err == nil && r.env.Streams && size == f.Size() {
		f.stream = opened
	} else {
		_ = opened.Close() // nothing was written
	}
	switch {
	case err != nil:
		return "", readError(err)
	case size != f.Size():
		return "", fmt.Errorf("%w, while it was being read", errChanged)
	case body != nil:
		f.body = body.Bytes()
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// copyWhile is [io.Copy] that stops within a large file when ctx ends.
func copyWhile(ctx context.Context, to io.Writer, from io.Reader) (size int64, err error) {
	const step = 64 << 20
	for {
		n, err := io.CopyN(to, from, step)
		size += n
		if errors.Is(err, io.EOF) {
			return size, nil
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return size, err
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
