package s3fs

import (
	"bytes"
	"context"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// A folder implements [filesys.Folder].
type folder struct {
	ctx    context.Context
	system *System
	api    *s3.Client
	prefix string
	outage error
}

func (f *folder) key(name string) string {
	return strings.TrimPrefix(path.Join("/", f.prefix, name), "/")
}

// call makes one request about a name, and gives it the name's key. dataTime is added to the time-out.
func (f *folder) call(op, name string, dataTime time.Duration, request func(ctx context.Context, key *string) error) error {
	if f.outage != nil {
		return f.outage
	}
	key := f.key(name)
	if len(key) > maxKeyLength {
		return &fs.PathError{Op: op, Path: name, Err: devices.Permanent(filesys.ErrNameTooLong)}
	}
	ctx, cancel := context.WithTimeout(f.ctx, f.system.SilenceTimeout+dataTime)
	defer cancel()
	return f.convert(op, name, request(ctx, &key))
}

// convert turns an error of the SDK into the folder's outage, or into an error about one name.
func (f *folder) convert(op, name string, err error) error {
	if err == nil {
		return nil
	}
	failure := f.system.toFault(err)
	switch {
	case failure.isOutage():
		f.outage = failure
		return failure
	case failure.class == badObject, failure.class == refused:
		return &fs.PathError{Op: op, Path: name, Err: devices.Permanent(failure)}
	}
	return &fs.PathError{Op: op, Path: name, Err: failure}
}

func (f *folder) Outage() error { return f.outage }

func (f *folder) Close() error { return nil }

// S3 has no folders, and every write is durable when it is answered.

func (f *folder) MakeFolder(string) error   { return f.outage }
func (f *folder) RemoveFolder(string) error { return f.outage }
func (f *folder) SyncFile(string) error     { return f.outage }
func (f *folder) SyncFolder(string) error   { return f.outage }

func (f *folder) List(name string) (entries []filesys.Entry, err error) {
	prefix := strings.TrimPrefix(f.key(name)+"/", "/")
	pages := s3.NewListObjectsV2Paginator(f.api, &s3.ListObjectsV2Input{
		Bucket:    &f.system.bucket,
		Prefix:    &prefix,
		Delimiter: aws.String("/"),
		// XML cannot carry every character that a key may have.
		EncodingType: types.EncodingTypeUrl,
	}, func(o *s3.ListObjectsV2PaginatorOptions) { o.StopOnDuplicateToken = true })
	for pages.HasMorePages() {
		var page *s3.ListObjectsV2Output
		err := f.call("list", name, 0, func(ctx context.Context, _ *string) (err error) {
			page, err = pages.NextPage(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, o := range f.objectsOf(page) {
			// The folder's own marker object has an empty name.
			name, isInside := strings.CutPrefix(o.key, prefix)
			if isInside && name != "" && !strings.Contains(name, "/") {
				entries = append(entries, o)
			}
		}
	}
	return entries, nil
}

// objectsOf returns the objects and subfolders in one page of a listing.
func (f *folder) objectsOf(page *s3.ListObjectsV2Output) (objects []*object) {
	decode := func(key *string) string {
		decoded, err := url.QueryUnescape(aws.ToString(key))
		if err != nil || page.EncodingType != types.EncodingTypeUrl {
			return aws.ToString(key)
		}
		return decoded
	}
	for _, o := range page.Contents {
		objects = append(objects, newObject(f.system.bucket, decode(o.Key), aws.ToString(o.ETag), aws.ToInt64(o.Size), aws.ToTime(o.LastModified)))
	}
	for _, p := range page.CommonPrefixes {
		objects = append(objects, &object{key: strings.TrimSuffix(decode(p.Prefix), "/"), isFolder: true})
	}
	return objects
}

func (f *folder) Stat(name string) (fs.FileInfo, error) {
	o, err := f.head(name)
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (f *folder) head(name string) (o *object, err error) {
	err = f.call("stat", name, 0, func(ctx context.Context, key *string) error {
		head, err := f.api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &f.system.bucket, Key: key})
		if err == nil {
			o = objectFromHead(f.system.bucket, *key, head)
		}
		return err
	})
	if !hasClass(err, denied) && !hasClass(err, refused) {
		return o, err
	}
	// An answer to HEAD has no error code, so it does not show whether the object or the credentials are at fault.
	explained := f.call("stat", name, 0, func(ctx context.Context, key *string) error {
		out, err := f.api.GetObject(ctx, &s3.GetObjectInput{Bucket: &f.system.bucket, Key: key})
		if err != nil {
			return err
		}
		return out.Body.Close()
	})
	if explained == nil {
		f.outage = err
		return nil, err
	}
	return nil, explained
}

// Append can only make a new object.
func (f *folder) Append(name string, data []byte) error {
	return f.call("write", name, 0, func(ctx context.Context, key *string) error {
		input := &s3.PutObjectInput{Bucket: &f.system.bucket, Key: key, IfNoneMatch: aws.String("*"), Body: bytes.NewReader(data)}
		_, err := f.api.PutObject(ctx, input)
		return err
	})
}

func (f *folder) Remove(name string) error {
	return f.call("remove", name, 0, func(ctx context.Context, key *string) error {
		_, err := f.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &f.system.bucket, Key: key})
		return err
	})
}
