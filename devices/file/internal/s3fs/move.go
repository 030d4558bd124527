package s3fs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/sluice-engine/sluice/devices"
)

// maxCopySize is the most that S3 copies in one request.
const maxCopySize = 5 * devices.GB

var errTooLarge = errors.New("it is larger than 5GB, which is the most that S3 moves in one request")

func (f *folder) MoveShared(from, to string) error { return f.Move(from, to) }

// Move copies an object, and then deletes the original. An object that replaces the original meanwhile stays.
func (f *folder) Move(from, to string) error {
	o, err := f.head(from)
	if err != nil {
		return err
	}
	if devices.Size(o.size) > maxCopySize {
		return &fs.PathError{Op: "move", Path: from, Err: devices.Permanent(errTooLarge)}
	}
	if err := f.copy(o, to); err != nil {
		return err
	}
	err = f.removeVersion(from, o)
	if err == nil || f.outage != nil {
		return err
	}
	// The original stays, so the copy must go. If that is refused too, each further try would add a copy.
	if f.Remove(to) != nil && f.outage == nil {
		f.outage = fmt.Errorf("objects cannot be moved without s3:DeleteObject: %w", errors.Unwrap(err))
		return f.outage
	}
	return err
}

// copy copies an object to a name that is free, or that has a copy of it already.
func (f *folder) copy(o *object, to string) error {
	bucket := f.system.bucket
	err := f.call("move", to, time.Duration(o.size/minCopySpeed)*time.Second, func(ctx context.Context, key *string) error {
		input := &s3.CopyObjectInput{
			Bucket:             &bucket,
			Key:                key,
			IfNoneMatch:        aws.String("*"),
			CopySource:         aws.String(httpbinding.EscapePath(bucket+"/"+o.key, false)),
			CopySourceIfMatch:  &o.etag,
			MetadataDirective:  types.MetadataDirectiveReplace,
			Metadata:           o.metadataAt(bucket, *key),
			CacheControl:       o.head.CacheControl,
			ContentDisposition: o.head.ContentDisposition,
			ContentEncoding:    o.head.ContentEncoding,
			ContentLanguage:    o.head.ContentLanguage,
			ContentType:        o.head.ContentType,
		}
		if o.head.SSEKMSKeyId != nil {
			input.ServerSideEncryption = o.head.ServerSideEncryption
			input.SSEKMSKeyId = o.head.SSEKMSKeyId
		}
		_, err := f.api.CopyObject(ctx, input)
		return err
	})
	if !hasClass(err, replaced) {
		return err
	}
	found, headErr := f.head(to)
	if headErr == nil && found.uploadID == o.uploadID {
		return nil
	}
	return err
}

// removeVersion deletes an object, unless it has been replaced or deleted.
func (f *folder) removeVersion(name string, o *object) error {
	// Look first, because a copy can take long, and some servers ignore the condition of a delete.
	now, err := f.head(name)
	if err == nil && now.version == o.version {
		err = f.call("move", name, 0, func(ctx context.Context, key *string) error {
			_, err := f.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &f.system.bucket, Key: key, IfMatch: &o.etag})
			return err
		})
	}
	if hasClass(err, missing) || hasClass(err, replaced) {
		return nil
	}
	return err
}
