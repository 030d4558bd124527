package file

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

func TestAFileBeginsWithItsMarkAndHeaderOnce(t *testing.T) {
	for _, c := range []struct {
		more    string
		appends bool
		want    string
	}{
		{"header: id", true, "id\nü\nb\n"},
		{"header: id", false, "id\nb\n"},
		{"header: \"ä\\r\\n\"\ncharset: windows-1252", true, "\xe4\r\n\xfc\nb\n"},
		{"header: h\ncharset: UTF-16", true, "\xff\xfeh\x00\n\x00\xfc\x00\n\x00b\x00\n\x00"},
	} {
		path := filepath.Join(t.TempDir(), "out.csv")
		// Each body gets a new device, as after a restart.
		for _, body := range []string{"ü", "b\n"} {
			deliver(t, devicetest.Open(t, WriteKind(), settings(path, c.appends)+"\n"+c.more), body)
		}
		if got := read(t, path); got != c.want {
			t.Errorf("%s: got %q, want %q", c.more, got, c.want)
		}
	}
	devicetest.Refuse(t, WriteKind(), "path: a\ncharset: us-ascii\nheader: ä", "has no character")
}

func TestACharacterThatTheCharsetLacksFailsOnlyItsMessage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.csv")
	w := devicetest.Open(t, WriteKind(), settings(path, true)+"\ncharset: ISO-8859-1").(devices.BatchProcessor)
	results := w.ProcessBatch(t.Context(), []*devices.Message{devices.NewMessage([]byte("Ł")), devices.NewMessage([]byte("ü"))})
	if !results[0].Permanent || !strings.Contains(results[0].Reason, "U+0141") || read(t, path) != "\xfc\n" {
		t.Errorf("got %+v and %q", results, read(t, path))
	}
}

func TestXMLIsWrittenInTheCharsetThatItDeclares(t *testing.T) {
	const declaration = `<?xml version="1.0" encoding="ISO-8859-1"?>`
	path := filepath.Join(t.TempDir(), "out.xml")
	m := new(devices.Message)
	formats.SetText(m, []byte(declaration+"<a>ü</a>"))
	result := open(t, path, false).Process(t.Context(), m)
	if got := read(t, path); got != declaration+"<a>\xfc</a>" {
		t.Errorf("got %q, %+v", got, result)
	}
}

func TestAnOrdinaryFileNameIsKept(t *testing.T) {
	const name = "Preise März (2).csv"
	dir := t.TempDir()
	deliver(t, open(t, filepath.Join(dir, "{{ . }}"), false), name)
	if got := files(t, dir); len(got) != 1 || filepath.Base(got[0]) != name {
		t.Errorf("got %q", got)
	}
}

func TestAnAppendedFileHasOneCharset(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.csv")
	w := devicetest.Open(t, WriteKind(), settings(path, true)+"\nheader: näme")
	for _, c := range [][2]string{{"M\xfcller", "windows-1252"}, {"\xff\xfe\xfc\x00\n\x00", ""}, {"\uFEFFö", ""}} {
		m := devices.NewMessage([]byte(c[0]))
		formats.SetCharset(m, c[1])
		w.Process(t.Context(), m)
	}
	if got := read(t, path); got != "näme\nMüller\nü\nö\n" {
		t.Errorf("got %q", got)
	}
}
