package s3fs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-engine/sluice/internal/network/awsconfig"
	"github.com/sluice-engine/sluice/internal/units"
)

// Open reads the version of the object that info describes, and no other.
func (f *folder) Open(name string, info fs.FileInfo, offset int64) (io.ReadCloser, error) {
	if f.outage != nil {
		return nil, f.outage
	}
	o := info.(*object)
	if offset >= o.size {
		return io.NopCloser(strings.NewReader("")), nil
	}
	input := &s3.GetObjectInput{Bucket: &f.system.bucket, Key: aws.String(f.key(name)), IfMatch: &o.etag}
	if offset > 0 {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-", offset))
	}
	timeout := f.system.SilenceTimeout
	ctx, cancel := context.WithCancelCause(f.ctx)
	d := &download{folder: f, cancel: cancel, remaining: o.size - offset}
	d.silence = time.AfterFunc(timeout, func() { cancel(fmt.Errorf("S3 has sent nothing for %s", units.FormatDuration(timeout))) })
	out, err := f.api.GetObject(ctx, input)
	d.silence.Stop()
	if err != nil {
		cancel(nil)
		return nil, f.convert("read", name, err)
	}
	d.body = out.Body
	isOtherVersion := aws.ToString(out.ETag) != o.etag
	if isOtherVersion || out.ContentLength != nil && *out.ContentLength != d.remaining {
		_ = d.Close()
		return nil, &fs.PathError{Op: "read", Path: name, Err: errors.New("S3 sent another version or range of the object than was asked for")}
	}
	return d, nil
}

// A download is the body of an object. If it ends early, that is an outage.
type download struct {
	folder    *folder
	body      io.ReadCloser
	remaining int64
	// silence runs during each wait for data, and cancels the request.
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (d *download) Read(to []byte) (int, error) {
	d.silence.Reset(d.folder.system.SilenceTimeout)
	n, err := d.body.Read(to)
	d.silence.Stop()
	d.remaining -= int64(n)
	if err == nil || errors.Is(err, io.EOF) && d.remaining == 0 {
		return n, err
	}
	d.folder.outage = fmt.Errorf("a download from S3 was interrupted (%s)", awsconfig.RootCause(err))
	return n, d.folder.outage
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
