package xlsxformat

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
)

const (
	mainNamespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
	linkNamespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	firstSheet    = "xl/worksheets/sheet1.xml"
	stringsPart   = "xl/sharedStrings.xml"
	stylesPart    = "xl/styles.xml"
	indexPart     = "xl/workbook.xml"
)

// A book has the text of each part of a workbook.
type book map[string]string

type testSheet struct{ name, state, rows string }

func newBook(sheets ...testSheet) book {
	b := book{}
	var list, links string
	for i, s := range sheets {
		list += fmt.Sprintf(`<sheet name="%s" state="%s" r:id="id%d"/>`, s.name, s.state, i)
		links += link(fmt.Sprint("id", i), "worksheet", fmt.Sprintf("worksheets/sheet%d.xml", i+1))
		b[fmt.Sprintf("xl/worksheets/sheet%d.xml", i+1)] = root("worksheet", "<sheetData>"+s.rows+"</sheetData>")
	}
	b["_rels/.rels"] = root("Relationships", link("main", "officeDocument", indexPart))
	b["xl/_rels/workbook.xml.rels"] = root("Relationships", links)
	b[indexPart] = root("workbook", "<sheets>"+list+"</sheets>")
	return b
}

func oneSheet(rows string) book { return newBook(testSheet{"Data", "visible", rows}) }

func root(name, content string) string {
	return fmt.Sprintf(`<?xml version="1.0"?><%s xmlns="%s" xmlns:r="%s">%s</%[1]s>`, name, mainNamespace, linkNamespace, content)
}

func link(id, kind, target string) string {
	return fmt.Sprintf(`<Relationship Id="%s" Type="%s/%s" Target="%s"/>`, id, linkNamespace, kind, target)
}

func inline(text string) string { return `<c t="inlineStr"><is><t>` + text + `</t></is></c>` }

func textRow(texts ...string) string {
	cells := ""
	for _, text := range texts {
		cells += inline(text)
	}
	return "<row>" + cells + "</row>"
}

func (b book) with(part, text string) book {
	b[part] = text
	return b
}

func (b book) replace(part, old, replacement string) book {
	return b.with(part, strings.Replace(b[part], old, replacement, 1))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// zip returns the file. Each of more can add entries.
func (b book) zip(more ...func(*zip.Writer)) []byte {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(b)) {
		must(io.WriteString(must(w.Create(name)), b[name]))
	}
	for _, add := range more {
		add(w)
	}
	return must(&file, w.Close()).Bytes()
}

// zipDeclaring returns a file whose list of entries has a size for one part, and a wrong checksum.
func (b book) zipDeclaring(part string, size devices.Size) []byte {
	var compressed bytes.Buffer
	w := must(flate.NewWriter(&compressed, flate.BestSpeed))
	must(io.WriteString(w, b[part]))
	must(w, w.Close())
	delete(b, part)
	return b.zip(func(w *zip.Writer) {
		header := &zip.FileHeader{Name: part, Method: zip.Deflate, CRC32: 1, CompressedSize64: uint64(compressed.Len()), UncompressedSize64: uint64(size)}
		must(must(w.CreateRaw(header)).Write(compressed.Bytes()))
	})
}

func input(file []byte) format.Input {
	return format.Input{Bytes: io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))}
}

func options(settings format.ReadSettings) format.Options {
	return format.Options{ReadSettings: settings, MaxPart: 4 * devices.MB}
}

// split returns the parts, one to a line.
func split(t *testing.T, file []byte, settings format.ReadSettings) (string, error) {
	var parts []string
	for part, err := range Format().Split(t.Context(), input(file), options(settings)) {
		if err != nil {
			return strings.Join(parts, "\n"), err
		}
		parts = append(parts, string(part))
	}
	return strings.Join(parts, "\n"), nil
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

// A splitCase wants parts, or else an error.
type splitCase struct {
	name          string
	file          []byte
	settings      format.ReadSettings
	want, wantErr string
}

func runSplitCases(t *testing.T, cases []splitCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got, err := split(t, c.file, c.settings)
			if c.wantErr != "" {
				wantError(t, err, c.wantErr)
			} else if err != nil {
				t.Fatal(err)
			}
			if got != c.want {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
		})
	}
}
