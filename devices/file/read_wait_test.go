package file

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// newSFTPInbox returns a folder whose device has the real waits.
func newSFTPInbox(t *testing.T, settings string) (sftpServer, *remoteInbox) {
	s := directSFTP(t)
	b := newRemoteInbox(t, s, settings)
	b.reader.timing = timingOf(b.config)
	return s, b
}

// putAt writes a file whose time is a number of seconds since 1970.
func (b *remoteInbox) putAt(name, body string, seconds int64) {
	b.put(name, body)
	must(b.t, os.Chtimes(filepath.Join(b.partner.(sftpServer).Dir, b.folder, name), time.Time{}, time.Unix(seconds, 0)))
}

// pollAfter lets time pass, polls, and checks parts of what the poll says about waiting files.
func (b *remoteInbox) pollAfter(d time.Duration, want ...string) {
	b.t.Helper()
	b.reader.passTime(d)
	result, err := b.reader.pollOnce(b.t.Context(), b.t.Context(), func(_ context.Context, m ...*devices.Message) []devices.Verdict { return b.store(m) })
	must(b.t, err)
	for _, text := range want {
		if !strings.Contains(result.Waiting, text) {
			b.t.Errorf("the poll says %q, want %q in it", result.Waiting, text)
		}
	}
}

func TestAnOldMarkerDoesNotReleaseAnUpload(t *testing.T) {
	for _, settings := range []string{"", "settle: 0s"} {
		s, b := newSFTPInbox(t, "marker: .ok\n"+settings)
		b.putAt("a.ok", "", 1)
		finish := s.beginUpload(b.folder+"/a", "ha", "lf")
		b.pollAfter(0, `"a" is taken once it has been unchanged for 1m`, `"a.ok" is older`)
		b.wantStored()
		finish()
		b.pollAfter(time.Hour)
		b.wantStored()
		b.put("a.ok", "")
		b.pollAfter(0)
		b.wantStored("half")
		b.wantFiles("done/a=half")
	}
}

func TestAnOldMarkerOnlyDelaysAFile(t *testing.T) {
	withFakeClock(t, "marker: .ok", func(t *testing.T, b *inbox) {
		b.put("a.ok", "")
		must(t, os.Chtimes(b.path("a.ok"), time.Time{}, time.Unix(1, 0)))
		b.put("a", "1")
		must(t, b.round())
		time.Sleep(5 * time.Second)
		must(t, b.round("1"))
		b.wantFiles("done/a=1")
	})
}

func TestAMarkerIsOldOnceItsFileIsSeenToChange(t *testing.T) {
	_, b := newSFTPInbox(t, "marker: .ok\norder: name")
	b.putAt("a.ok", "", 1)
	b.putAt("a", "1", 2)
	// b waits for a, and then changes within the second of its marker.
	b.putAt("b", "ha", 5)
	b.putAt("b.ok", "", 5)
	b.pollAfter(0)
	b.putAt("b", "half", 5)
	b.pollAfter(time.Minute, `"b.ok" is older`)
	b.pollAfter(0)
	b.wantStored("1")
	b.pollAfter(time.Minute)
	b.wantStored("1", "half")
}

func TestAMarkerThatACrashLeftInAClaimDoesNotReleaseALaterUpload(t *testing.T) {
	_, b := newSFTPInbox(t, "marker: .ok")
	b.putAt(".sluice/test/1/a.ok", "", 1)
	b.putAt("a", "ha", 2)
	b.putAt(".sluice/test/1/b.ok", "", 1)
	b.putAt("b", "marked again", 2)
	b.putAt("b.ok", "", 2)
	b.pollAfter(0, `"a.ok" is older`)
	b.wantStored("marked again")
	b.wantFiles("a=ha", "a.ok=", "done/b=marked again")
}

func TestAnSFTPFileOfWholeBlocksWaitsAnHour(t *testing.T) {
	s, b := newSFTPInbox(t, "order: name")
	b.reader.env.MaxBody = devices.MB
	block := strings.Repeat("x", 32<<10)
	finish := s.beginUpload(b.folder+"/a", block, "end")
	b.put("b", "later")
	b.pollAfter(0)
	b.pollAfter(30*time.Minute, `"a" is taken once it has been unchanged for 1h`, "set marker or settle")
	b.wantStored()
	finish()
	b.put("c", block)
	b.pollAfter(0)
	b.pollAfter(time.Minute)
	b.wantStored(block+"end", "later")
	b.pollAfter(time.Hour)
	b.wantStored(block+"end", "later", block)
}

func TestWhichFilesWaitAsStalledUploads(t *testing.T) {
	for _, c := range []struct {
		settings               string
		size, markedAt, stored int
	}{
		{"", 1024, 2, 0},
		{"", 1023, 2, 1},
		{"", 0, 2, 1},
		{"settle: 1m", 1024, 2, 1},
		{"marker: .ok", 1024, 2, 1},
		{"marker: .ok", 1024, 1, 0},
	} {
		_, b := newSFTPInbox(t, "pattern: a\n"+c.settings)
		b.putAt("a", strings.Repeat("x", c.size), 2)
		b.putAt("a.ok", "", int64(c.markedAt))
		b.pollAfter(0)
		b.pollAfter(time.Minute)
		if len(b.stored) != c.stored {
			t.Errorf("%+v: stored %d files", c, len(b.stored))
		}
	}
}

func TestAMissingSFTPFolderIsNamed(t *testing.T) {
	s, b := newSFTPInbox(t, "")
	must(t, os.RemoveAll(filepath.Join(s.Dir, b.folder)))
	wantError(t, b.round(), b.folder+": the folder does not exist")
}
