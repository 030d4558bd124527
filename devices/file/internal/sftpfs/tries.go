package sftpfs

import (
	"maps"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// A try is one attempt at an upload.
type try struct {
	temp       string
	began      time.Time
	renameSent bool
}

// interruptedTries has the last try of each upload whose connection was lost. The next try learns
// from its temporary file whether the upload is done, even if the partner has taken the file since.
type interruptedTries struct {
	mu       sync.Mutex
	byUpload map[[2]string]try
}

func (t *interruptedTries) remember(u filesys.Upload, interrupted try) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byUpload == nil {
		t.byUpload = map[[2]string]try{}
	}
	maps.DeleteFunc(t.byUpload, func(_ [2]string, old try) bool { return time.Since(old.began) > renameMemory })
	if u.Delivery != "" {
		t.byUpload[[2]string{u.Delivery, u.Path}] = interrupted
	}
}

func (t *interruptedTries) find(u filesys.Upload) (try, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	earlier, found := t.byUpload[[2]string{u.Delivery, u.Path}]
	return earlier, found && time.Since(earlier.began) <= renameMemory
}

func (t *interruptedTries) forget(u filesys.Upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byUpload, [2]string{u.Delivery, u.Path})
}
