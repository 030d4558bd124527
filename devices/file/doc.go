// Package file has the devices file-read and file-write, for files on the local
// disk, on an SFTP server or in an S3 bucket. file-read starts in read.go, and
// file-write in write.go or, for a URL, in write_remote.go.
//
// file-read works through [filesys.Folder], which local.go and the packages
// internal/sftpfs and internal/s3fs implement.
//
// # How a file is read
//
//  1. A scan finds the files that are complete (read_scan.go, read_wait.go).
//  2. They are moved into a claim, which is a hidden folder with a unique name
//     (read_claim.go).
//  3. Each is read, and a record of its content is saved (read_record.go).
//     A remote file for a split, or after an outage, is copied to a temporary
//     file (read_download.go).
//  4. Each is emitted, and then moved to done or failed (read_process.go).
//  5. For a day, stored files are checked for late changes (read_recheck.go).
//
// An S3 object cannot change, so it has no record and is not checked again.
//
// # Invariants
//
//   - A file is emitted only after its claim and its record are durable.
//   - A file leaves its claim only after its message, or the errored message for
//     its fault, is stored. The next round finishes a claim that a crash left,
//     with the same source ids.
//   - A lost connection ends the round, as a crash would. It never fails a file.
//   - file-read never deletes a file's content.
//   - file-write passes a message only after its bytes are synced, or a remote
//     system has confirmed the whole file.
//   - A replaced file is always either the old file or the whole new one. On an
//     SFTP server without posix-rename, it is briefly absent.
//   - The next append removes what a crash left of an incomplete append.
//
// # Goroutines
//
// file-read works in the goroutine that calls Run. On Linux, all file-read
// devices share one more goroutine, which reads inotify events. It starts at the
// first watch, and the Close of the last device waits for it. file-write starts
// no goroutines. internal/sftpfs lists those of an SFTP connection.
//
// # Locks
//
//   - writerWatcher.mu guards the inotify state.
//   - writer.mkdirMu is locked while a folder is created and synced.
//   - appendQueue.writeMu is locked during one file's write and sync.
//     appender.mu guards the queues. It may be locked while writeMu is locked,
//     but not the other way round.
//   - replacer.renameMu and the lock of replacer.sweeps are never locked together.
//   - An append also takes the file's advisory lock, which excludes other devices
//     and processes.
package file
