//go:build linux || darwin

package file

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func TestWhatACrashLeftOfAnAppendIsRemoved(t *testing.T) {
	const before, write = "1\n", "<a>\n<b/>\n</a>\n"
	savers := map[string]func(*os.File, intent) error{
		"in an attribute": func(f *os.File, i intent) error { return i.save(f) },
		"beside the file": func(f *os.File, i intent) error {
			return os.WriteFile(sidecarPath(f.Name(), ".append"), fmt.Appendf(nil, intentFormat, i.start, i.end, i.head), fileMode)
		},
	}
	for _, c := range []struct{ name, found, want, kept string }{
		{"nothing written", before, before, ""},
		{"within a line", before + "<a>\n<b", before, ""},
		{"between lines", before + "<a>\n", before, "<a>\n"},
		{"all written", before + write, before + write, ""},
		{"another program's line after it", before + "<aother\n", before + "<aother\n", ""},
		{"rewritten since", "by hand", "by hand\n", ""},
		{"emptied since", "", "", ""},
	} {
		for where, keep := range savers {
			dir := t.TempDir()
			f, err := os.Create(filepath.Join(dir, "log"))
			must(t, err)
			must(t, keep(f, newIntent(int64(len(before)), []byte(write))))
			_, err = f.WriteString(c.found)
			must(t, err)

			deliver(t, open(t, f.Name(), true), "next")
			var kept string
			for _, name := range files(t, dir) {
				if name != "log" {
					kept += read(t, filepath.Join(dir, name))
				}
			}
			_, left := loadIntent(f)
			if got := read(t, f.Name()); got != c.want+"next\n" || kept != c.kept || left {
				t.Errorf("%s, %s: got %q, with %q beside it; an intent is left: %t", c.name, where, got, kept, left)
			}
			must(t, f.Close())
		}
	}
}

func TestOnlyAbandonedTemporaryFilesAreDeleted(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".sluice-crashed.tmp", ".sluice-live.tmp", "other.tmp"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("x"), fileMode))
	}
	live, err := os.Open(filepath.Join(dir, ".sluice-live.tmp"))
	must(t, err)
	defer live.Close()
	defer lockTemp(live)()
	deliver(t, open(t, dir+"/f", false), "1")
	if got := files(t, dir); !slices.Equal(got, []string{".sluice-live.tmp", "f", "other.tmp"}) {
		t.Errorf("left %q", got)
	}
}

func TestOtherValuesNeverShareAFile(t *testing.T) {
	const first, again, other = `["x-y","z",1]`, `["x-y","z",2]`, `["x","y-z",3]`
	for appends, want := range map[bool]string{false: again, true: first + "\n" + again + "\n"} {
		dir := t.TempDir()
		path := dir + "/{{ .[0] }}-{{ .[1] }}"
		deliver(t, open(t, path, appends), first)
		got := open(t, path, appends).(devices.BatchProcessor).ProcessBatch(t.Context(),
			[]*devices.Message{devices.NewMessage([]byte(again)), devices.NewMessage([]byte(other))})
		if got[0] != devices.Pass() || !got[1].Permanent || !strings.Contains(got[1].Reason, "other values") {
			t.Errorf("append %t: got %+v", appends, got)
		}
		if text := read(t, dir+"/x-y-z"); text != want || len(files(t, dir)) != 1 {
			t.Errorf("append %t: got %q in %q", appends, text, files(t, dir))
		}

		// A label counts for one name and one template.
		must(t, os.Rename(dir+"/x-y-z", dir+"/a-b"))
		deliver(t, open(t, path, appends), `["a","b"]`)
		deliver(t, open(t, dir+"/{{ $body }}", appends), "a-b")
	}
}
