// Package filesys is the interface between the file devices and the systems that hold their files:
// the local disk, an SFTP server or an S3 bucket. Its paths use slashes.
package filesys

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// A System holds folders.
type System interface {
	// Open returns a folder, whose calls end when ctx ends.
	Open(ctx context.Context, folder string) (Folder, error)
	Close() error
}

// A Remote is a system that is reached over the network. It is safe for concurrent use.
type Remote interface {
	System
	// Put makes a file, or replaces it. No reader sees a part of it. An error has the marks of
	// [devices.Permanent], [devices.Doubtful] or [devices.Unanswered], or is an outage.
	Put(ctx context.Context, u Upload) error
}

// An Upload is a file to write.
type Upload struct {
	Path string
	Body []byte
	// Delivery is the same in each try of one upload. It may be empty.
	Delivery string
	// Unanswered is true if an earlier try got no answer. If that try made the file, Put does not make it again.
	Unanswered bool
}

// A Folder gives access to everything below one folder. Only one goroutine may use it at a time.
//
// After an outage every later call fails too. So to the caller a lost connection is the same as a
// crash: no step happens after one whose result is unknown. Any other error concerns only one path.
type Folder interface {
	// List returns the entries of a folder, in any order.
	List(folder string) ([]Entry, error)
	// Stat does not follow a link.
	Stat(name string) (fs.FileInfo, error)
	// Open reads a file from an offset on. info is its result from Stat.
	Open(name string, info fs.FileInfo, offset int64) (io.ReadCloser, error)
	// Append adds bytes to a file, which it creates if necessary. It fails for an [Object] that exists.
	Append(name string, data []byte) error
	// Move gives a file a name that no other program uses. An interrupted move may leave both names.
	// [SameFile] is then true for them, and a second call completes the move.
	Move(from, to string) error
	// MoveShared is Move to a name that was free when the caller looked, but that another program may take.
	MoveShared(from, to string) error
	// Remove deletes a file.
	Remove(name string) error
	// MakeFolder makes a folder and its parents, unless they exist.
	MakeFolder(name string) error
	// RemoveFolder deletes a folder if it is empty.
	RemoveFolder(name string) error
	// SyncFile and SyncFolder make a file's bytes and a folder's names durable, if the system has a way to ask for that.
	SyncFile(name string) error
	SyncFolder(name string) error
	// Outage returns the outage that has ended the use of this value, or nil.
	Outage() error
	Close() error
}

// An Entry is a name in a folder. On a remote system, Info makes no request.
type Entry interface {
	Name() string
	Info() (fs.FileInfo, error)
}

// An Object is the [fs.FileInfo] of a file that can be replaced but never changed, and that is moved by copying.
type Object interface {
	fs.FileInfo
	// Version changes when the object is replaced.
	Version() string
	// UploadID identifies the upload that made the object, and stays the same when the object is moved.
	// Two uploads share it if they have the same name and content, and happen within one second.
	UploadID() string
}

// ReadFile returns the content of a small file.
func ReadFile(f Folder, name string) ([]byte, error) {
	info, err := f.Stat(name)
	if err != nil {
		return nil, err
	}
	opened, err := f.Open(name, info, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return io.ReadAll(io.LimitReader(opened, maxSmallFile))
}

// maxSmallFile limits the memory that a server can make [ReadFile] use.
const maxSmallFile = 16 << 20

// ErrNotRegular protects files such as a device node or a pipe, which must not
// be replaced and may block forever.
var ErrNotRegular = errors.New("is not a regular file")

// ErrNameTooLong is the error for a name that is above a remote system's limit.
var ErrNameTooLong = errors.New("the name is too long for the file system")

// SameFile reports whether two results of Stat are known to be of one file.
func SameFile(a, b fs.FileInfo) bool {
	first, isObject := a.(Object)
	if !isObject {
		return os.SameFile(a, b)
	}
	second, isObject := b.(Object)
	return isObject && first.UploadID() == second.UploadID()
}

// Unchanged reports whether nothing shows that the file at one path has changed from a to b.
func Unchanged(a, b fs.FileInfo) bool {
	if first, isObject := a.(Object); isObject {
		second, isObject := b.(Object)
		return isObject && first.Version() == second.Version()
	}
	isLocal := os.SameFile(a, a) // only a local file has an inode to compare
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && (!isLocal || os.SameFile(a, b))
}

// The temporary files of file-write have this prefix and suffix.
const (
	TempPrefix = ".sluice-"
	TempSuffix = ".tmp"
)

// IsTemp reports whether a name is that of a temporary file of file-write.
func IsTemp(name string) bool {
	matches, _ := path.Match(TempPrefix+"*"+TempSuffix, name)
	return matches
}
