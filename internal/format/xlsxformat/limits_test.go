package xlsxformat

import (
	"archive/zip"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
)

func memoryStats() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func emptyEntries(count int) func(*zip.Writer) {
	return func(w *zip.Writer) {
		for i := range count {
			must(w.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i)}))
		}
	}
}

func numbered(pattern string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, pattern, i)
	}
	return text.String()
}

func TestBombs(t *testing.T) {
	long := strings.Repeat("x", 30_000)
	giant := strings.Repeat("x", 40<<20)
	const reference = `<c t="s"><v>0</v></c>`
	shared := func(rows, text string) book {
		return oneSheet(textRow("v")+rows).with(stringsPart, root("sst", "<si><t>"+text+"</t></si>"))
	}
	styled := func(styles string) []byte { return oneSheet("").with(stylesPart, root("styleSheet", styles)).zip() }
	const entities = `<!DOCTYPE worksheet [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]><worksheet`
	for _, c := range []struct {
		name string
		file []byte
		want string
	}{
		{"huge size", oneSheet("").zipDeclaring(firstSheet, devices.TB), "the unzipped workbook is larger than the limit"},
		{"size that overflows", oneSheet("").zipDeclaring(firstSheet, -1), "the unzipped workbook is larger than the limit"},
		{"size of the strings too small", shared("", giant).zipDeclaring(stringsPart, devices.KB), "does not match its size"},
		{"size too small", oneSheet(giant).zipDeclaring(firstSheet, devices.KB), "does not match its size"},
		{"many entries", oneSheet("").zip(emptyEntries(maxEntries)), "too many entries"},
		{"very many entries", oneSheet("").zip(emptyEntries(300_000)), "too many entries"},
		{"giant shared strings", shared("", giant).zip(), `"xl/sharedStrings.xml" unzips to more than the limit`},
		{"giant shared string", shared("", giant[:2<<20]).zip(), "a cell or an XML tag is larger than the limit"},
		{"giant cell", oneSheet(textRow(giant)).zip(), "row 1: a cell or an XML tag is larger than the limit"},
		{"giant cell in runs", oneSheet("<row><c><is>" + strings.Repeat("<r><t>"+long+"</t></r>", 1000) + "</is></c></row>").zip(), "row 1: a cell"},
		{"giant attribute", oneSheet(`<row x="` + giant + `"/>`).zip(), "an XML tag is larger than the limit"},
		{"long name", oneSheet("<" + long + "/>").zip(), "the name of an XML element is longer"},
		{"row index", oneSheet(`<row r="4000000000"/>`).zip(), "the limit of 1048576"},
		{"row index in a cell", oneSheet(`<row><c r="A4000000000"/></row>`).zip(), "the limit of 1048576"},
		{"column index", oneSheet(`<row><c r="ZZZZZZZZZZZZZZZZ1"/></row>`).zip(), "the limit of 16384 columns"},
		{"many cells", oneSheet("<row>" + strings.Repeat("<c/>", 1_000_000) + "</row>").zip(), "the limit of 16384 columns"},
		{"string repeated in a row", shared("<row>"+strings.Repeat(reference, 16_000)+"</row>", long).zip(), "row 2: the row is larger than the limit"},
		{"string repeated in a sheet", shared(strings.Repeat("<row>"+reference+"</row>", 100_000), long).zip(), "values together are larger than the limit"},
		{"values in the last column", oneSheet(strings.Repeat(`<row><c r="XFD"><v>1</v></c></row>`, 9000)).zip(), "values together are larger than the limit"},
		{"entities", oneSheet(textRow("&b;")).replace(firstSheet, "<worksheet", entities).zip(), "has a DTD"},
		{"nesting", oneSheet(strings.Repeat("<a>", 1_000_000)).zip(), "nested deeper than the limit of 64"},
		{"one part for two sheets", oneSheet("").replace(indexPart, "<sheets>", `<sheets><sheet r:id="id0"/>`).zip(), "two sheets use the part"},
		{"many sheets", oneSheet("").replace(indexPart, "<sheets>", "<sheets>"+strings.Repeat("<sheet/>", 500_000)).zip(), "more sheets than the limit"},
		{"many links", oneSheet("").with("_rels/.rels", root("Relationships", strings.Repeat("<Relationship/>", 500_000))).zip(), "links to more parts"},
		{"many number formats", styled("<numFmts>" + numbered(`<numFmt numFmtId="%d"/>`, 5000) + "</numFmts>"), "more number formats than the limit"},
		{"long number format", styled(`<numFmts><numFmt formatCode="` + long + `"/></numFmts>`), "a number format is longer than the limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := memoryStats().TotalAlloc
			var last error
			for _, err := range Layout().Records(t.Context(), input(c.file), options(format.ReadSettings{})) {
				last = err
			}
			wantError(t, last, c.want)
			if allocated := memoryStats().TotalAlloc - before; allocated > 24<<20 {
				t.Errorf("allocated %d bytes", allocated)
			}
		})
	}
}

func TestFullSheetInConstantMemory(t *testing.T) {
	file := oneSheet(textRow("n") + numbered("<row><c><v>%d</v></c></row>", maxRows-1)).zip()
	before := memoryStats().HeapAlloc
	count := 0
	for part, err := range Format().Split(t.Context(), input(file), options(format.ReadSettings{})) {
		if want := fmt.Sprintf(`{"n":"%d"}`, count); err != nil || string(part) != want {
			t.Fatalf("got %s and %v, want %s", part, err, want)
		}
		count++
		if count%250_000 == 0 && memoryStats().HeapAlloc > before+2<<20 {
			t.Fatalf("the heap has grown after %d rows", count)
		}
	}
	if count != maxRows-1 {
		t.Errorf("got %d rows", count)
	}
}
