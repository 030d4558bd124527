package sftpfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/pkg/sftp"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

const (
	// packetSize is what one request reads. Every server supports it.
	packetSize = 32 << 10
	// readAhead is how much a download requests at once, so that it does not wait for each packet.
	readAhead = 64 * packetSize
)

// A folder implements [filesys.Folder].
type folder struct {
	ctx    context.Context
	conn   *connection
	path   string
	outage error
}

// call makes requests about one name. They get its path on the server.
func (f *folder) call(op, name string, requests func(client *sftp.Client, path string) error) error {
	if f.outage != nil {
		return f.outage
	}
	err := f.conn.call(f.ctx, func(client *sftp.Client) error { return requests(client, path.Join(f.path, name)) })
	if isOutage(err) {
		f.outage = err
		return err
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (f *folder) Outage() error { return f.outage }

func (f *folder) Close() error { return nil }

func (f *folder) List(name string) (entries []filesys.Entry, err error) {
	err = f.call("list", name, func(client *sftp.Client, path string) error {
		infos, err := client.ReadDir(path)
		for _, info := range infos {
			if !strings.Contains(info.Name(), "/") {
				entries = append(entries, fs.FileInfoToDirEntry(info))
			}
		}
		return err
	})
	return entries, err
}

func (f *folder) Stat(name string) (info fs.FileInfo, err error) {
	err = f.call("stat", name, func(client *sftp.Client, path string) error {
		info, err = client.Lstat(path)
		return err
	})
	return info, err
}

func (f *folder) Append(name string, data []byte) error {
	return f.call("write", name, func(client *sftp.Client, path string) error {
		file, err := client.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
		if err != nil {
			return err
		}
		// Some servers ignore O_APPEND, and write at the offset in the request.
		_, err = file.Seek(0, io.SeekEnd)
		// Other servers ignore the offset, so the packets must go one at a time.
		for len(data) > 0 && err == nil {
			var n int
			n, err = file.Write(data[:min(len(data), packetSize)])
			data = data[n:]
		}
		return closeFile(file, err)
	})
}

// Move uses the protocol's own rename, which refuses to replace a file.
func (f *folder) Move(from, to string) error {
	return f.call("move", from, func(client *sftp.Client, from string) error {
		return client.Rename(from, path.Join(f.path, to))
	})
}

func (f *folder) MoveShared(from, to string) error { return f.Move(from, to) }

func (f *folder) Remove(name string) error { return f.call("remove", name, (*sftp.Client).Remove) }

func (f *folder) MakeFolder(name string) error { return f.call("mkdir", name, (*sftp.Client).MkdirAll) }

// RemoveFolder looks into the folder first, because some servers delete a folder together with its files.
func (f *folder) RemoveFolder(name string) error {
	return f.call("rmdir", name, func(client *sftp.Client, path string) error {
		entries, err := client.ReadDir(path)
		if err != nil || len(entries) > 0 {
			return err
		}
		return client.RemoveDirectory(path)
	})
}

func (f *folder) SyncFile(name string) error {
	return f.call("sync", name, func(client *sftp.Client, path string) error {
		if _, can := client.HasExtension(fsyncExtension); !can {
			return nil
		}
		file, err := client.OpenFile(path, os.O_WRONLY|os.O_APPEND)
		if err != nil {
			return err
		}
		return closeFile(file, syncFile(file))
	})
}

// SyncFolder does nothing, because SFTP has no request for it.
func (f *folder) SyncFolder(string) error { return f.outage }

const fsyncExtension = "fsync@openssh.com"

// syncFile syncs a file, if the server can.
func syncFile(file *sftp.File) error {
	err := file.Sync()
	if hasStatus(err, sftp.ErrSSHFxOpUnsupported) {
		return nil
	}
	return err
}

// closeFile closes a file, and returns err or else the error of closing.
func closeFile(file *sftp.File, err error) error {
	closeErr := file.Close()
	if err != nil {
		return err
	}
	return closeErr
}

func (f *folder) Open(name string, info fs.FileInfo, offset int64) (io.ReadCloser, error) {
	d := &download{folder: f, name: name, offset: offset}
	err := f.call("open", name, func(client *sftp.Client, path string) (err error) {
		d.file, err = client.Open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	d.buffer = make([]byte, min(max(info.Size()-offset, packetSize), readAhead))
	return d, nil
}

// A download reads a file through a buffer.
type download struct {
	folder *folder
	name   string
	file   *sftp.File
	// unread is the part of buffer that Read has not returned yet. offset is where it ends in the file.
	buffer, unread []byte
	offset         int64
	err            error
}

func (d *download) Read(to []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.err != nil {
			return 0, d.err
		}
		d.fill()
	}
	n := copy(to, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) fill() {
	var n int
	d.err = d.folder.call("read", d.name, func(*sftp.Client, string) (err error) {
		n, err = d.file.ReadAt(d.buffer, d.offset)
		return err
	})
	d.unread = d.buffer[:n]
	d.offset += int64(n)
	if !errors.Is(d.err, io.EOF) {
		return
	}
	d.err = io.EOF
	if len(d.buffer) > packetSize {
		// A read of several packets also reports the end if the server sent a short one. A read of one packet is exact.
		d.buffer = d.buffer[:packetSize]
		d.err = nil
	}
}

func (d *download) Close() error {
	return d.folder.call("close", d.name, func(*sftp.Client, string) error { return d.file.Close() })
}
