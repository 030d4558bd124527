package file

import (
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// begin opens a file, writes to it, and leaves it open.
func (b *inbox) begin(name, text string) *os.File {
	f, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, fileMode)
	must(b.t, err)
	_, err = f.WriteString(text)
	must(b.t, err)
	return f
}

func TestAWriterFromBeforeTheStartIsWaitedFor(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	f := b.begin("a", "ha")
	must(t, b.round())
	_, err := f.WriteString("lf")
	must(t, err)
	must(t, b.round())
	must(t, f.Close())
	must(t, b.round("half"))
}

func TestAMarkerDoesNotApplyToAnOpenFile(t *testing.T) {
	b := newInbox(t, "marker: .ok")
	f := b.begin("a", "1")
	b.put("a.ok", "")
	must(t, b.round())
	must(t, f.Close())
	must(t, b.round("1"))
}

func TestBothKindsOfLockAreDetected(t *testing.T) {
	b := newInbox(t, "")
	for kind, lock := range map[string]func(fd uintptr) error{
		"flock": func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_EX) },
		"fcntl": func(fd uintptr) error {
			return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		},
	} {
		writer := b.begin(kind, "")
		reader, err := os.Open(b.path(kind))
		must(t, err)
		before := isLocked(reader)
		must(t, lock(writer.Fd()))
		if before || !isLocked(reader) {
			t.Errorf("%s: locked before: %t, and after: %t", kind, before, isLocked(reader))
		}
		must(t, writer.Close())
		must(t, reader.Close())
	}
}

func TestAStalledWriterIsReportedAndMayReconnect(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, b *inbox) {
		f := b.begin("a", "ha")
		b.put("b", "whole")
		must(t, b.round())
		time.Sleep(5 * time.Second)
		must(t, b.round("whole"))
		time.Sleep(stallLimit)
		if err := b.round(); err == nil || !strings.Contains(err.Error(), `"a" is open for writing`) {
			t.Errorf("got %v", err)
		}
		must(t, f.Close())
		time.Sleep(4 * time.Second)
		must(t, b.round())
		b.appendTo("a", "lf")
		must(t, b.round())
		time.Sleep(5 * time.Second)
		must(t, b.round("half"))
	})
}

func TestLaterNamesWaitForAFileThatIsBeingWritten(t *testing.T) {
	withFakeClock(t, "order: name", func(t *testing.T, b *inbox) {
		f := b.begin("2", "2")
		b.put("1", "1")
		b.put("3", "3")
		must(t, b.round())
		time.Sleep(5 * time.Second)
		late := b.begin("0", "0") // it came after the others, so they do not wait for it
		defer late.Close()
		must(t, b.round("1"))
		time.Sleep(stallLimit)
		must(t, late.Truncate(0))
		must(t, f.Truncate(2))
		if err := b.round(); err == nil || !strings.Contains(err.Error(), `"2" may be incomplete`) {
			t.Errorf("got %v", err)
		}
		must(t, f.Close())
		time.Sleep(5 * time.Second)
		must(t, b.round("2\x00", "3"))
	})
}

// No lease is possible on another user's file, so inotify alone must detect the
// writer.
func TestInotifyShowsWriters(t *testing.T) {
	b := newInbox(t, "pattern: none")
	early := b.begin("early", "")
	must(t, b.round())
	want := func(name string, writing bool) {
		t.Helper()
		if got := b.watcher.showsWriter(b.reader.system.(*localSystem).watch, name); got != writing {
			t.Errorf("%s shows a writer: %t", name, got)
		}
	}

	_, err := early.WriteString("1")
	must(t, err)
	read(t, b.path("early"))
	want("early", true)
	must(t, early.Close())
	want("early", false)

	f := b.begin("a.part", "")
	want("a.part", true)
	must(t, os.Rename(b.path("a.part"), b.path("a")))
	read(t, b.path("a"))
	want("a", true)

	b.restart()
	must(t, b.round())
	want("a", true)

	must(t, f.Close())
	must(t, os.Chtimes(b.path("a"), time.Time{}, time.Unix(1, 0)))
	want("a", false)
	must(t, os.Link(b.path("a"), b.path("link")))
	want("link", false)

	f = b.begin("a", "more")
	want("a", true)
	must(t, os.Rename(b.path("early"), b.path("a")))
	want("a", false)
	must(t, f.Close())
}
