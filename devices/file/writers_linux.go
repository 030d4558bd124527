package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// isLocal reports whether a file system is one whose writers all go through this kernel.
func isLocal(fs *unix.Statfs_t) bool {
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}

// leaseShowsWriter asks for a read lease, which the kernel refuses while any
// process has the file open for writing. The answer is not known unless this
// process owns the file or has CAP_LEASE, nor on a network file system, which
// refuses leases for other reasons too.
//
// A writer that opens the file during the lease waits until it is given back,
// which is at once. This process then gets SIGIO, which Go ignores.
func leaseShowsWriter(f *os.File) (open, known bool) {
	var fs unix.Statfs_t
	err := unix.Fstatfs(int(f.Fd()), &fs)
	if err != nil || !isLocal(&fs) {
		return false, false
	}
	_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err != nil {
		refused := errors.Is(err, unix.EAGAIN)
		return refused, refused
	}
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file ends it too
	return false, true
}

const watchedEvents = unix.IN_CREATE | unix.IN_OPEN | unix.IN_MODIFY | unix.IN_CLOSE | unix.IN_MOVE | unix.IN_DELETE |
	unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR

// activity follows the opening, writing and closing of files through inotify,
// which shows the writers of every user. All file-read devices share one, so
// that it outlives a reload and needs only one of the user's inotify instances.
// One goroutine reads the events, from the first watch to the last release.
type activity struct {
	mu sync.Mutex
	// users counts the open devices.
	users int
	// events is nil until the first watch. fd is its descriptor, and stopped is closed when its goroutine ends.
	events  *os.File
	fd      int
	stopped chan struct{}
	folders map[watchID]*folderActivity
	// moved is the file that was last renamed, and cookie ties it to its new name.
	moved  fileActivity
	cookie uint32
}

type watchID int32

type folderActivity struct {
	local bool
	files map[string]fileActivity
}

// A fileActivity is what the events have shown of one file.
type fileActivity struct {
	// opens counts readers and writers, which inotify tells apart only when they close.
	opens int
	// created and modified say what has happened since a writer last closed the file.
	created, modified bool
	// closed says that a writer has closed it.
	closed bool
}

func (f fileActivity) after(event uint32) fileActivity {
	switch {
	case event&unix.IN_CREATE != 0:
		return fileActivity{created: true}
	case event&unix.IN_OPEN != 0:
		f.opens++
	case event&unix.IN_MODIFY != 0:
		f.modified = true
	case event&unix.IN_CLOSE_NOWRITE != 0:
		f.opens = max(f.opens-1, 0)
	case event&unix.IN_CLOSE_WRITE != 0:
		return fileActivity{opens: max(f.opens-1, 0), closed: true}
	}
	return f
}

func (a *activity) retain() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.users++
}

func (a *activity) release() {
	a.mu.Lock()
	a.users--
	events, stopped := a.events, a.stopped
	if a.users > 0 || events == nil {
		a.mu.Unlock()
		return
	}
	a.events, a.folders = nil, nil
	a.mu.Unlock()
	_ = events.Close() // nothing was written
	<-stopped
}

// watch follows a folder from now on. For one that is followed already it returns the same id.
func (a *activity) watch(folder string) (watchID, error) {
	// These two calls can hang on a network share, so they are made without the lock.
	var fs unix.Statfs_t
	if err := unix.Statfs(folder, &fs); err != nil {
		return 0, os.NewSyscallError("statfs", err)
	}
	fd, err := a.start()
	if err != nil {
		return 0, err
	}
	wd, err := unix.InotifyAddWatch(fd, folder, watchedEvents)
	if err != nil {
		return 0, os.NewSyscallError("inotify_add_watch", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.events != nil {
		a.folder(watchID(wd)).local = isLocal(&fs)
	}
	return watchID(wd), nil
}

func (a *activity) folder(id watchID) *folderActivity {
	if a.folders[id] == nil {
		a.folders[id] = &folderActivity{files: map[string]fileActivity{}}
	}
	return a.folders[id]
}

// start returns the inotify instance, and makes it if there is none.
func (a *activity) start() (fd int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.events != nil {
		return a.fd, nil
	}
	fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("inotify_init1", err)
	}
	events, stopped := os.NewFile(uintptr(fd), "inotify"), make(chan struct{})
	conn, err := events.SyscallConn()
	if err != nil {
		return 0, errors.Join(err, events.Close())
	}
	a.events, a.fd, a.stopped, a.folders = events, fd, stopped, map[watchID]*folderActivity{}
	go func() {
		defer close(stopped)
		// Read calls the function whenever there are events, until the file is closed.
		_ = conn.Read(func(uintptr) bool {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.readEvents()
			return false
		})
	}()
	return fd, nil
}

// showsWriter reports whether a file was written and has not been closed since.
func (a *activity) showsWriter(id watchID, name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.readEvents()
	folder := a.folders[id]
	if folder == nil {
		return false
	}
	f := folder.files[name]
	if f.opens > 0 && (f.created || f.modified) {
		return true
	}
	// A writer may have opened the file before the watch began, or in another folder.
	// Only a local file system is sure to report its close.
	return folder.local && f.modified && !f.closed
}

// readEvents applies the events that are waiting. The caller holds the lock.
func (a *activity) readEvents() {
	var buffer [4096]byte
	for a.events != nil {
		n, err := unix.Read(a.fd, buffer[:])
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			id := watchID(binary.NativeEndian.Uint32(rest))
			event := binary.NativeEndian.Uint32(rest[4:])
			cookie := binary.NativeEndian.Uint32(rest[8:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			a.apply(id, event, cookie, string(name))
			rest = rest[end:]
		}
	}
}

// apply notes one event. If the kernel's queue overflows, what is known is
// kept: a file whose close was lost then waits, and the device says so.
func (a *activity) apply(id watchID, event, cookie uint32, name string) {
	if event&unix.IN_IGNORED != 0 {
		delete(a.folders, id)
	}
	if name == "" || event&unix.IN_ISDIR != 0 {
		return
	}
	files := a.folder(id).files
	switch {
	case event&unix.IN_MOVED_FROM != 0:
		a.moved, a.cookie = files[name], cookie
		delete(files, name)
	case event&unix.IN_MOVED_TO != 0 && cookie == a.cookie:
		files[name] = a.moved
	case event&(unix.IN_MOVED_TO|unix.IN_DELETE) != 0:
		delete(files, name)
	default:
		files[name] = files[name].after(event)
	}
}
