package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
)

// An inbox is a watched folder whose rounds a test runs one at a time.
type inbox struct {
	t       *testing.T
	dir     string
	reader  *reader
	watcher *writerWatcher
	// verdict gives the verdict for a message. If it is nil, all are stored.
	verdict func(m *devices.Message) error
	emitted []*devices.Message
}

func newInbox(t *testing.T, settings string) *inbox {
	b := &inbox{t: t, dir: t.TempDir(), watcher: new(writerWatcher)}
	env := devicetest.Env(t)
	env.MaxBody = devices.KB
	b.reader = newReader(*devicetest.Config(t, ReadKind(), fmt.Sprintf("folder: '%s'\n%s", b.dir, settings)).(*ReadConfig), env, b.watcher)
	t.Cleanup(func() { must(t, b.reader.Close()) })
	return b
}

func (b *inbox) path(name string) string { return filepath.Join(b.dir, name) }

func (b *inbox) put(name, body string) {
	must(b.t, os.MkdirAll(filepath.Dir(b.path(name)), folderMode))
	must(b.t, os.WriteFile(b.path(name), []byte(body), fileMode))
}

// restart replaces the device, as a reload does.
func (b *inbox) restart() {
	old := b.reader
	b.reader = newReader(old.ReadConfig, old.env, b.watcher)
	b.verdict = nil
	must(b.t, old.Close())
}

// withFakeClock runs a test on a fake clock. The first round runs before that,
// because it starts a goroutine for which the fake clock would wait.
func withFakeClock(t *testing.T, settings string, test func(t *testing.T, b *inbox)) {
	b := newInbox(t, settings)
	must(t, b.round())
	b.reader.listedAt = time.Time{}
	synctest.Test(t, func(t *testing.T) { test(t, b) })
}

// round checks which bodies one round emits, and returns its fault. An errored
// message is given as "!" and its file's name.
func (b *inbox) round(want ...string) error {
	b.t.Helper()
	var got []string
	err := b.reader.round(b.t.Context(), b.t.Context(), func(messages []*devices.Message) []devices.Verdict {
		verdicts := make([]devices.Verdict, len(messages))
		for i, m := range messages {
			text := string(m.Body())
			if m.Fault != "" {
				text += "!" + m.Meta["file_name"].Data
			}
			got = append(got, text)
			b.emitted = append(b.emitted, m)
			if b.verdict != nil {
				verdicts[i].Err = b.verdict(m)
			}
		}
		return verdicts
	})
	if !slices.Equal(got, want) {
		b.t.Errorf("emitted %q, want %q", got, want)
	}
	return errors.Join(err, b.reader.fileErr)
}

// wantFiles checks every entry that is not a folder. Each is given as
// "path=body", in which * matches any text.
func (b *inbox) wantFiles(want ...string) {
	b.t.Helper()
	var got []string
	must(b.t, fs.WalkDir(os.DirFS(b.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if filepath.Base(path) == recordsFolder {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			got = append(got, path+"="+read(b.t, b.path(path)))
		} else if err == nil && !entry.IsDir() {
			got = append(got, path)
		}
		return err
	}))
	if !slices.EqualFunc(want, got, func(pattern, s string) bool { fits, _ := filepath.Match(pattern, s); return fits }) {
		b.t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestReadContract(t *testing.T) {
	dir, n := t.TempDir(), 0
	devicetest.CheckSource(t, ReadKind(), fmt.Sprintf("folder: '%s'\nsettle: 10ms\npoll: 10ms", dir), func() {
		n++
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(n)), nil, fileMode))
	})
}

func TestWhichFilesAreTakenInWhatOrder(t *testing.T) {
	for order, want := range map[string][]string{"oldest": {"c.csv", "B.CSV", "a.csv"}, "name": {"B.CSV", "a.csv", "c.csv"}} {
		b := newInbox(t, "pattern: '*.Csv*'\nsettle: 0s\norder: "+order)
		for i, name := range []string{"c.csv", "B.CSV", "a.csv", ".h.csv", "~$a.csv", "a.csv.PART", "a.csv~", "a.txt", "sub.csv/d.csv"} {
			b.put(name, name)
			must(t, os.Chtimes(b.path(name), time.Time{}, time.Unix(int64(i), 0)))
		}
		must(t, b.round(want...))
		b.wantFiles(".h.csv=*", "a.csv.PART=*", "a.csv~=*", "a.txt=*", "done/B.CSV=B.CSV", "done/a.csv=a.csv", "done/c.csv=c.csv", "sub.csv/d.csv=*/*", "~$a.csv=*")
		meta := b.emitted[slices.Index(want, "a.csv")].Meta
		if meta["file_name"] != devices.Text("a.csv") || meta["file_size"] != devices.Number("5") || meta["file_modified"] != devices.Text("1970-01-01T00:00:02Z") {
			t.Errorf("the metadata is %v", meta)
		}
	}
}

func TestSettlingIgnoresTheModificationTime(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, b *inbox) {
		for _, body := range []string{"h", "ha", "half"} {
			b.put("a", body)
			must(t, os.Chtimes(b.path("a"), time.Time{}, time.Unix(1, 0)))
			must(t, b.round())
			time.Sleep(4 * time.Second)
			must(t, b.round())
		}
		time.Sleep(time.Second)
		must(t, b.round("half"))
	})
}

func TestAMarkerAppliesToOneFile(t *testing.T) {
	b := newInbox(t, "marker: .ok")
	b.put("a", "1")
	b.put("later.ok", "")
	must(t, b.round())
	b.put("a.OK", "")
	must(t, b.round("1"))
	b.put("a", "2")
	must(t, b.round())
	b.wantFiles("a=2", "done/a=1", "later.ok=")

	// Simulate crashes before and after the file was moved to its marker.
	b.put(".sluice/test/1/a.ok", "")
	b.put(".sluice/test/2/b.ok", "")
	b.put(".sluice/test/2/b", "3")
	b.put("b", "unmarked")
	must(t, b.round("2", "3"))
	b.wantFiles("b=unmarked", "done/1/a=2", "done/a=1", "done/b=3", "later.ok=")
}

func TestAFileKeepsItsIDAfterACrashAndAnIdenticalFileGetsAnother(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	putIdentical := func() {
		b.put("a", "same")
		must(t, os.Chtimes(b.path("a"), time.Time{}, time.Unix(1, 0)))
	}
	putIdentical()
	b.verdict = func(*devices.Message) error { putIdentical(); return errors.New("the commit's reply is lost") }
	if b.round("same") == nil {
		t.Error("the outage was not reported")
	}
	b.restart()
	must(t, b.round("same", "same"))
	if e := b.emitted; e[0].SourceID != e[1].SourceID || e[1].SourceID == e[2].SourceID {
		t.Errorf("the ids are %s, %s and %s", e[0].SourceID, e[1].SourceID, e[2].SourceID)
	}
	b.wantFiles("done/*/a=same", "done/a=same")
}

func TestACrashWithinAMoveLeavesOneCopy(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	b.put(".sluice/test/1/a", "1")
	must(t, os.Mkdir(b.path("done"), folderMode))
	must(t, os.Link(b.path(".sluice/test/1/a"), b.path("done/a")))
	must(t, b.round("1"))
	b.wantFiles("done/a=1")
}

func TestAStoredFileThatCannotBeMovedIsNotEmittedAgain(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	b.put("a", "1")
	b.verdict = func(*devices.Message) error {
		must(t, os.Remove(b.path("done")))
		b.put("done", "in the way")
		return nil
	}
	for _, err := range []error{b.round("1"), b.round()} {
		if err == nil || !strings.Contains(err.Error(), "cannot be moved aside") {
			t.Errorf("got %v", err)
		}
	}
	must(t, os.Remove(b.path("done")))
	must(t, b.round())
	b.wantFiles("done/a=1")
}

func TestBadFilesFailAlone(t *testing.T) {
	b := newInbox(t, "settle: 0s\norder: name")
	b.verdict = func(m *devices.Message) error {
		if string(m.Body()) == "bad" {
			return devices.Permanent(errors.New("no such customer"))
		}
		return nil
	}
	b.put("a", "bad")
	b.put("b", strings.Repeat("x", 1025))
	b.put("c", "good")
	must(t, b.round("bad", "!b", "good", "!a"))
	must(t, os.Rename(b.path("failed/a"), b.path("a")))
	must(t, b.round("bad", "!a"))
	b.wantFiles("done/c=good", "failed/*/a=bad", "failed/*/a.reason.txt=*refused: no such customer\n", "failed/a.reason.txt=*no such customer\n",
		"failed/b=x*", "failed/b.reason.txt=*1025 bytes*1KB*")
}

func TestAMissingFolderIsAnOutage(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	must(t, os.Remove(b.dir))
	if err := b.round(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	b.put("a", "1")
	must(t, b.round("1"))
}

func TestOneListingTakesABigFolderInBoundedCommits(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	for i := range 2*maxClaimFiles + 1 {
		b.put(fmt.Sprint(i), "")
	}
	var sizes []int
	must(t, b.reader.round(t.Context(), t.Context(), func(messages []*devices.Message) []devices.Verdict {
		b.put("newer", "")
		sizes = append(sizes, len(messages))
		return make([]devices.Verdict, len(messages))
	}))
	if !slices.Equal(sizes, []int{maxClaimFiles, maxClaimFiles, 1}) {
		t.Errorf("the commits had %v files", sizes)
	}
}

func TestRefusedReadSettings(t *testing.T) {
	devicetest.Refuse(t, ReadKind(), "folder: in/*.csv", "pattern:")
	for settings, want := range map[string]string{
		"pattern: '['":                 "one pattern",
		"pattern: sub/*":               "no folder",
		"pattern: '*.{csv,txt}'":       "braces",
		"pattern: '*.TMP'":             "never taken",
		"pattern: '*.ok'\nmarker: .ok": "only the markers",
		"marker: '*.ok'":               "only the ending",
		"poll: 0s":                     "at least",
		"done: ../done":                "within the watched one",
		"failed: .":                    "within the watched one",
		"done: .sluice/x":              "within the watched one",
		"done: failed/":                "another folder",
	} {
		devicetest.Refuse(t, ReadKind(), "folder: in\n"+settings, want)
	}
}
