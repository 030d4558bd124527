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

// isLocal reports whether all writers of a file system go through this
// machine's kernel.
func isLocal(fs *unix.Statfs_t) bool {
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}

// leaseShowsWriter requests a read lease, which the kernel refuses while any
// process has the file open for writing. known is false if this process neither
// owns the file nor has CAP_LEASE. It is also false on a network file system,
// which refuses leases for other reasons too.
//
// The lease is released at once. A writer that opens the file during the lease
// waits until then, and this process gets SIGIO, which Go ignores.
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

// A writerWatcher tracks the opening, writing and closing of files with
// inotify, which shows the writers of every user. All file-read devices share
// one, so it survives a reload and uses only one of the user's inotify
// instances. One goroutine reads the events, from the first watch until the
// last release.
type writerWatcher struct {
	mu sync.Mutex
	// users counts the open devices.
	users int
	// events is nil until the first watch. fd is its descriptor, and stopped is closed when its goroutine ends.
	events  *os.File
	fd      int
	stopped chan struct{}
	folders map[watchID]*folderActivity
	// moved is the file that was last renamed. cookie links it to the event with
	// its new name.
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
	// opens counts both readers and writers, because inotify distinguishes them
	// only when they close.
	opens int
	// created and modified say what has happened since a writer last closed the file.
	created, modified bool
	// closed is true once a writer has closed the file.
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

func (w *writerWatcher) retain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users++
}

func (w *writerWatcher) release() {
	w.mu.Lock()
	w.users--
	events := w.events
	stopped := w.stopped
	if w.users > 0 || events == nil {
		w.mu.Unlock()
		return
	}
	w.events = nil
	w.folders = nil
	w.mu.Unlock()
	_ = events.Close() // nothing was written
	<-stopped
}

// watch starts to watch a folder. If the folder is already watched, it returns
// the same id.
func (w *writerWatcher) watch(folder string) (watchID, error) {
	// These two calls can hang on a network share, so they are made without the lock.
	var fs unix.Statfs_t
	if err := unix.Statfs(folder, &fs); err != nil {
		return 0, os.NewSyscallError("statfs", err)
	}
	fd, err := w.start()
	if err != nil {
		return 0, err
	}
	wd, err := unix.InotifyAddWatch(fd, folder, watchedEvents)
	if err != nil {
		return 0, os.NewSyscallError("inotify_add_watch", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events != nil {
		w.folder(watchID(wd)).local = isLocal(&fs)
	}
	return watchID(wd), nil
}

func (w *writerWatcher) folder(id watchID) *folderActivity {
	if w.folders[id] == nil {
		w.folders[id] = &folderActivity{files: map[string]fileActivity{}}
	}
	return w.folders[id]
}

// start returns the inotify instance, and creates it if there is none.
func (w *writerWatcher) start() (fd int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events != nil {
		return w.fd, nil
	}
	fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("inotify_init1", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	stopped := make(chan struct{})
	conn, err := events.SyscallConn()
	if err != nil {
		return 0, errors.Join(err, events.Close())
	}
	w.events = events
	w.fd = fd
	w.stopped = stopped
	w.folders = map[watchID]*folderActivity{}
	go func() {
		defer close(stopped)
		// Read calls the function whenever there are events, until the file is closed.
		_ = conn.Read(func(uintptr) bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.readEvents()
			return false
		})
	}()
	return fd, nil
}

// showsWriter reports whether a file was written and has not been closed since.
func (w *writerWatcher) showsWriter(id watchID, name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readEvents()
	folder := w.folders[id]
	if folder == nil {
		return false
	}
	f := folder.files[name]
	if f.opens > 0 && (f.created || f.modified) {
		return true
	}
	// A writer may have opened the file before the watch began, or in another
	// folder. Wait for its close only on a local file system, where that event is
	// certain to come.
	return folder.local && f.modified && !f.closed
}

// readEvents applies the events that are waiting. The caller holds the lock.
func (w *writerWatcher) readEvents() {
	var buffer [4096]byte
	for w.events != nil {
		n, err := unix.Read(w.fd, buffer[:])
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			id := watchID(binary.NativeEndian.Uint32(rest))
			event := binary.NativeEndian.Uint32(rest[4:])
			cookie := binary.NativeEndian.Uint32(rest[8:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			w.apply(id, event, cookie, string(name))
			rest = rest[end:]
		}
	}
}

// apply records one event. If the kernel's event queue overflows, the known
// state is kept. A file whose close event was lost then waits, and the device's
// health reports that.
func (w *writerWatcher) apply(id watchID, event, cookie uint32, name string) {
	if event&unix.IN_IGNORED != 0 {
		delete(w.folders, id)
	}
	if name == "" || event&unix.IN_ISDIR != 0 {
		return
	}
	files := w.folder(id).files
	switch {
	case event&unix.IN_MOVED_FROM != 0:
		w.moved = files[name]
		w.cookie = cookie
		delete(files, name)
	case event&unix.IN_MOVED_TO != 0 && cookie == w.cookie:
		files[name] = w.moved
	case event&(unix.IN_MOVED_TO|unix.IN_DELETE) != 0:
		delete(files, name)
	default:
		files[name] = files[name].after(event)
	}
}
