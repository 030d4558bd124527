//go:build !linux

package file

import "os"

// Only Linux has leases and inotify.

func leaseShowsWriter(*os.File) (open, known bool) { return false, false }

type (
	writerWatcher struct{}
	watchID       int32
)

func (*writerWatcher) retain()                          {}
func (*writerWatcher) release()                         {}
func (*writerWatcher) watch(string) (watchID, error)    { return 0, nil }
func (*writerWatcher) showsWriter(watchID, string) bool { return false }
