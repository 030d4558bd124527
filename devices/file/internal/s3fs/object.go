package s3fs

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// movedEntry is the metadata of a moved object. It has a digest of the object's key, and the id and
// time of the original upload. It counts only at that key, so an object that a user copies is a new upload.
const (
	movedEntry  = "sluice-moved"
	movedFormat = "%s %s %d"
)

// An object implements [filesys.Object] and [filesys.Entry]. It also stands for a subfolder in a listing.
type object struct {
	key, etag string
	size      int64
	isFolder  bool
	version   string
	uploadID  string
	uploaded  time.Time
	// head is nil for an object from a listing.
	head *s3.HeadObjectOutput
}

func newObject(bucket, key, etag string, size int64, modified time.Time) *object {
	// A listing may have milliseconds, which an object's headers never have.
	o := &object{key: key, etag: etag, size: size, uploaded: modified.Truncate(time.Second)}
	o.version = digest(fmt.Sprintf("%q %q %q %d %d", bucket, key, strings.Trim(etag, `"`), size, modified.Unix()))
	o.uploadID = o.version
	return o
}

func objectFromHead(bucket, key string, head *s3.HeadObjectOutput) *object {
	o := newObject(bucket, key, aws.ToString(head.ETag), aws.ToInt64(head.ContentLength), aws.ToTime(head.LastModified))
	o.head = head
	var keyDigest, uploadID string
	var seconds int64
	_, err := fmt.Sscanf(head.Metadata[movedEntry], movedFormat, &keyDigest, &uploadID, &seconds)
	if err == nil && keyDigest == digest(bucket+"/"+key) {
		o.uploadID = uploadID
		o.uploaded = time.Unix(seconds, 0)
	}
	return o
}

// metadataAt returns the metadata for the object's copy at another key.
func (o *object) metadataAt(bucket, key string) map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, o.head.Metadata)
	metadata[movedEntry] = fmt.Sprintf(movedFormat, digest(bucket+"/"+key), o.uploadID, o.uploaded.Unix())
	return metadata
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

func (o *object) Name() string               { return path.Base(o.key) }
func (o *object) Size() int64                { return o.size }
func (o *object) ModTime() time.Time         { return o.uploaded }
func (o *object) IsDir() bool                { return o.isFolder }
func (o *object) Sys() any                   { return nil }
func (o *object) Info() (fs.FileInfo, error) { return o, nil }
func (o *object) Version() string            { return o.version }
func (o *object) UploadID() string           { return o.uploadID }

func (o *object) Mode() fs.FileMode {
	if o.isFolder {
		return fs.ModeDir
	}
	return 0
}
