//go:build !linux

package file

import "os"

// Only Linux has leases and inotify.

func leaseShowsWriter(*os.File) (open, known bool) { return false, false }

type (
	activity struct{}
	watchID  int32
)

func (*activity) retain()                          {}
func (*activity) release()                         {}
func (*activity) watch(string) (watchID, error)    { return 0, nil }
func (*activity) showsWriter(watchID, string) bool { return false }
