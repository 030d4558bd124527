package xlsxformat

import (
	"archive/zip"
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

func TestRowsAndColumns(t *testing.T) {
	header := textRow("a", "b", "c")
	below := func(rows string) []byte { return oneSheet(header + rows).zip() }
	titled := oneSheet(`<row r="2">` + inline("Report") + `</row><row r="4">` + inline("a") + inline("b") + "</row>" + textRow("1", "2")).zip()
	merged := func(rows, cells string) []byte {
		return oneSheet(rows).replace(firstSheet, "</sheetData>", `</sheetData><mergeCells><mergeCell ref="`+cells+`"/></mergeCells>`).zip()
	}
	runSplitCases(t, []splitCase{
		{name: "omitted cells", file: below(`<row r="9"><c r="B9"><v>1</v></c><c><v>2</v></c></row>`), want: `{"a":"","b":"1","c":"2"}`},
		{name: "empty cells", file: below(`<row/><row><c/><c><v>1</v></c><c r="XFD3" s="7"/></row>`), want: `{"a":"","b":"1","c":""}`},
		{name: "hidden row", file: below(`<row hidden="1"><c><v>1</v></c></row>`), want: `{"a":"1","b":"","c":""}`},
		{name: "title skipped", file: titled, settings: format.ReadSettings{SkipLines: 3}, want: `{"a":"1","b":"2"}`},
		{name: "title", file: titled, wantErr: "set skip_lines: 3"},
		{name: "merged values", file: merged(textRow("a", "b")+textRow("1", ""), "A2:B2"), want: `{"a":"1","b":""}`},
		{name: "merged names", file: merged(textRow("a", "")+textRow("1", "2"), "A1:B1"), wantErr: "a merged cell names only its first column"},
		{name: "repeated row", file: below(`<row r="1"/>`), wantErr: "row 1 is repeated or out of order"},
		{name: "repeated cell", file: below(`<row><c r="B2"/><c r="B2"/></row>`), wantErr: "the cell B2 is repeated or out of order"},
		{name: "cell of another row", file: below(`<row r="2"><c r="A3"/></row>`), wantErr: `"A3" is not a cell of this row`},
		{name: "empty sheet", file: oneSheet("").zip()},
	})
}

func TestLineIsTheRowNumber(t *testing.T) {
	file := oneSheet(`<row r="3"><c><v>1</v></c></row><row/>` + textRow("x") + `<row><c r="A9"><v>1</v></c></row>`).zip()
	var lines []int
	for record, err := range Layout().Records(t.Context(), input(file), options(format.ReadSettings{})) {
		lines = append(lines, must(record, err).Line)
	}
	if want := []int{3, 5, 9}; !slices.Equal(lines, want) {
		t.Errorf("got %v, want %v", lines, want)
	}
}

func TestOtherWriters(t *testing.T) {
	base := func() book { return withCell(`<c s="1"><v>46085</v></c>`) }
	each := func(change func(string) string) []byte {
		b := base()
		for name, text := range b {
			b[name] = change(text)
		}
		return b.zip()
	}
	strict := strings.NewReplacer(
		mainNamespace, "http://purl.oclc.org/ooxml/spreadsheetml/main", linkNamespace, "http://purl.oclc.org/ooxml/officeDocument/relationships")
	prefixed := func(text string) string {
		text = regexp.MustCompile(`<(/?)(\w)`).ReplaceAllString(text, "<${1}x:$2")
		return strings.Replace(text, "xmlns=", "xmlns:x=", 1)
	}
	utf16 := func(text string) string {
		text = strings.Replace(text, "?>", ` encoding="UTF-16"?>`, 1)
		return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	}
	b := base()
	moved := book{
		"_rels/.rels":             root("Relationships", link("1", "officeDocument", "/doc/book.xml")),
		"doc/_rels/book.xml.rels": root("Relationships", link("id0", "worksheet", "/my%20sheet.xml")+link("2", "styles", "../looks.xml")),
		`Doc\Book.xml`:            b[indexPart],
		"my sheet.xml":            b[firstSheet],
		"looks.xml":               b[stylesPart],
	}
	const want = `{"v":"2026-03-04"}`
	runSplitCases(t, []splitCase{
		{name: "strict", file: each(strict.Replace), want: want},
		{name: "prefixed", file: each(prefixed), want: want},
		{name: "byte order mark", file: each(func(text string) string { return "\uFEFF" + text }), want: want},
		{name: "UTF-16", file: each(utf16), want: want},
		{name: "other part names", file: moved.zip(), want: want},
	})
}

func TestChoiceOfSheet(t *testing.T) {
	filled := func(name, state string) testSheet { return testSheet{name, state, textRow("in") + textRow(name)} }
	blank := testSheet{"Blank", "", `<row><c s="1"/></row>` + textRow(" ")}
	two := newBook(filled("Orders", ""), filled("Ärzte", ""), filled("Old", "hidden")).zip()
	chart := newBook(filled("Chart", ""), filled("Orders", "")).replace("xl/_rels/workbook.xml.rels", `/worksheet"`, `/chartsheet"`).zip()
	lost := newBook(filled("Lost", ""), filled("Orders", ""))
	delete(lost, firstSheet)
	named := func(name string) format.ReadSettings { return format.ReadSettings{Sheet: name} }
	runSplitCases(t, []splitCase{
		{name: "any case", file: two, settings: named("äRZTE"), want: `{"in":"Ärzte"}`},
		{name: "hidden by name", file: two, settings: named("old"), want: `{"in":"Old"}`},
		{name: "unknown", file: two, settings: named("x"), wantErr: `no sheet "x"; set sheet to one of "Orders", "Ärzte", "Old" (hidden)`},
		{name: "two filled", file: two, wantErr: `more than one visible sheet has values; set sheet to one of "Orders", "Ärzte"`},
		{name: "one filled", file: newBook(blank, filled("Old", "veryHidden"), filled("New", "")).zip(), want: `{"in":"New"}`},
		{name: "none filled", file: newBook(blank, filled("Old", "hidden")).zip(), wantErr: `no visible sheet has values; set sheet to one of "Blank"`},
		{name: "beside a chart", file: chart, want: `{"in":"Orders"}`},
		{name: "chart", file: chart, settings: named("chart"), wantErr: "has no cells"},
		{name: "missing part", file: lost.zip(), wantErr: `the part with the sheet "Lost" is missing`},
		{name: "no sheets", file: newBook().zip(), wantErr: "it has no sheets"},
	})
}

// compoundFile returns a header, and a directory that has the name of one stream.
func compoundFile(stream string) []byte {
	file := make([]byte, 1024)
	copy(file, compoundSignature)
	file[30] = 9
	for i := range len(stream) {
		file[512+128+2*i] = stream[i]
	}
	return file
}

func TestOtherFiles(t *testing.T) {
	encrypted := book{}.zip(func(w *zip.Writer) { must(w.CreateHeader(&zip.FileHeader{Name: indexPart, Flags: 1})) })
	twice := oneSheet("").zip(func(w *zip.Writer) { must(w.Create(firstSheet)) })
	binary := book{"_rels/.rels": root("Relationships", link("1", "officeDocument", "xl/workbook.bin")), "xl/workbook.bin": ""}
	runSplitCases(t, []splitCase{
		{name: "empty", wantErr: "the file is empty"},
		{name: "xls", file: compoundFile("Workbook"), wantErr: "old .xls workbook; save it as .xlsx"},
		{name: "password", file: compoundFile("EncryptedPackage"), wantErr: "the workbook is password-protected"},
		{name: "short compound file", file: []byte(compoundSignature), wantErr: "old .xls workbook or is password-protected"},
		{name: "zip password", file: encrypted, wantErr: "the workbook is password-protected"},
		{name: "ods", file: book{"mimetype": "", "content.xml": ""}.zip(), wantErr: ".ods"},
		{name: "xlsb", file: binary.zip(), wantErr: ".xlsb"},
		{name: "docx", file: oneSheet("").with(indexPart, root("document", "")).zip(), wantErr: "not an .xlsx workbook"},
		{name: "zip", file: book{"a.csv": "a"}.zip(), wantErr: "a zip file, but not an .xlsx workbook"},
		{name: "csv", file: []byte("a,b\n1,2\n"), wantErr: "use csv"},
		{name: "html", file: []byte("\n<html><table>"), wantErr: "HTML or XML"},
		{name: "part twice", file: twice, wantErr: "twice"},
	})
}

func TestTruncationIsAlwaysAnError(t *testing.T) {
	b := withCell(`<c t="s"><v>0</v></c>`)
	file := b.zip()
	for size := len(zipSignature); size < len(file); size++ {
		_, err := split(t, file[:size], format.ReadSettings{})
		wantError(t, err, "truncated")
	}
	for _, part := range []string{firstSheet, stringsPart} {
		whole := b[part]
		for size := range len(whole) {
			_, err := split(t, b.with(part, whole[:size]).zip(), format.ReadSettings{})
			wantError(t, err, "truncated")
		}
		b[part] = whole
	}
}

func TestDamagedSheet(t *testing.T) {
	rows := textRow("v") + textRow("a")
	b := oneSheet(rows)
	runSplitCases(t, []splitCase{
		{name: "checksum", file: b.zipDeclaring(firstSheet, devices.Size(len(b[firstSheet]))), want: `{"v":"a"}`, wantErr: "checksum"},
		{name: "end tag", file: oneSheet(rows + "<row><c></row>").zip(), want: `{"v":"a"}`, wantErr: "row 3: the workbook is damaged"},
		{name: "not UTF-8", file: oneSheet(rows + textRow("\xE9")).zip(), want: `{"v":"a"}`, wantErr: "invalid UTF-8"},
	})
}

func TestRead(t *testing.T) {
	file := oneSheet(textRow("b", "a") + textRow("1", "2")).zip()
	got := must(Format().Read(t.Context(), input(file), options(format.ReadSettings{})))
	want := []any{jsonvalue.Object{{Name: "b", Value: "1"}, {Name: "a", Value: "2"}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParsedSizeFollowsTheUnzippedSize(t *testing.T) {
	rows := strings.Repeat(textRow("a"), 10_000)
	if got := Format().ParsedSize(oneSheet(rows).zip()); got < devices.Size(len(rows)) {
		t.Errorf("got %d for %d bytes of rows", got, len(rows))
	}
}

func TestValidate(t *testing.T) {
	problems := Format().Validate(format.Splitting, options(format.ReadSettings{Columns: []format.Column{{Name: "a", Width: 3}}}))
	if len(problems) != 1 || !strings.Contains(problems[0].Text, "only fixed has widths") {
		t.Errorf("got %v", problems)
	}
}

func TestCancel(t *testing.T) {
	for name, rest := range map[string]string{"rows": textRow("b"), "no rows": strings.Repeat("<other/>", 100_000)} {
		ctx, cancel := context.WithCancel(t.Context())
		var last error
		for _, last = range Format().Split(ctx, input(oneSheet(textRow("v")+textRow("a")+rest).zip()), options(format.ReadSettings{})) {
			cancel()
		}
		cancel()
		if !errors.Is(last, context.Canceled) {
			t.Errorf("before %s: got %v", name, last)
		}
	}
}
