package xlsxformat

import (
	"testing"

	"github.com/sluice-engine/sluice/internal/format"
)

// withCell returns a workbook with one cell in the column v. The styles from 1 are the formats 14, 22 and 00000.
func withCell(cell string) book {
	b := oneSheet(textRow("v") + "<row>" + cell + "</row>")
	b[stylesPart] = root("styleSheet", `<numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
		<cellStyleXfs><xf numFmtId="9"/></cellStyleXfs>
		<cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="22"><alignment/></xf><xf numFmtId="164"/></cellXfs>
		<dxfs><dxf><numFmt numFmtId="164" formatCode="0%"/></dxf></dxfs>`)
	b[stringsPart] = root("sst", `<si><t xml:space="preserve"> plain </t></si><si/>
		<si><r><rPr><b/></rPr><t>東</t></r> <r><t>京</t></r><rPh><t>トウキョウ</t></rPh></si><si><t>a_x000D_b</t></si>`)
	return b
}

func TestCellValues(t *testing.T) {
	var cases []splitCase
	for cell, want := range map[string]string{
		`<c><v>4006381333931</v></c>`:                       "4006381333931",
		`<c><v>1.23456789012345E+14</v></c>`:                "123456789012345",
		`<c t="n"><v>0.30000000000000004</v></c>`:           "0.3",
		`<c s="1"><v>46085</v></c>`:                         "2026-03-04",
		`<c s="2"><v>46085.545138888883</v></c>`:            "2026-03-04 13:05",
		`<c s="2" t="d"><v>2026-03-04T13:05:00Z</v></c>`:    "2026-03-04 13:05",
		`<c s="3"><v>501</v></c>`:                           "00501",
		`<c t="b"><v>1</v></c>`:                             "TRUE",
		`<c t="b"><v>0</v></c>`:                             "FALSE",
		`<c t="s" s="1"><v>0</v></c>`:                       " plain ",
		`<c t="s"><v>2</v></c>`:                             "東京",
		`<c t="s"><v>3</v></c>`:                             `a\rb`,
		`<c t="e"><f>NA()</f><v>#N/A</v></c>`:               "#N/A",
		`<c><f>1-1</f><v>0</v></c>`:                         "0",
		`<c s="1"><f t="shared" si="0"/><v>46085</v></c>`:   "2026-03-04",
		`<c t="str"><f>A1</f><v>007</v></c>`:                "007",
		inline("_x005F_x000D_ _xD83D__xDE00_ _xZZZZ_"):      "_x000D_ 😀 _xZZZZ_",
		inline("a<![CDATA[ b]]><!-- comment --> &#99;"):     "a b c",
		`<c t="inlineStr"><is><r><t>a</t></r></is><v/></c>`: "a",
	} {
		cases = append(cases, splitCase{name: cell, file: withCell(cell).zip(), want: `{"v":"` + want + `"}`})
	}
	for _, cell := range []string{`<c s="1"/>`, `<c><v/></c>`, `<c t="s"><v>1</v></c>`, `<c t="str"><f>""</f><v></v></c>`} {
		cases = append(cases, splitCase{name: cell, file: withCell(cell).zip()})
	}
	in1904 := withCell(`<c s="1"><v>44623</v></c>`).replace(indexPart, "<sheets>", `<workbookPr date1904="true"/><sheets>`)
	runSplitCases(t, append(cases, splitCase{name: "1904", file: in1904.zip(), want: `{"v":"2026-03-04"}`}))
}

func TestCellsWithoutAUsableValue(t *testing.T) {
	var cases []splitCase
	for cell, want := range map[string]string{
		`<c><f>1+1</f></c>`:             "row 2, column A: the formula has no saved result",
		`<c r="AB2"><f>1+1</f><v/></c>`: "row 2, column AB: the formula has no saved result",
		`<c t="str"><f>A1</f></c>`:      "the formula has no saved result",
		`<c t="e"/>`:                    "an error without a name",
		`<c t="s"><v>4</v></c>`:         `there is no shared string "4"`,
		`<c t="s"><v>-1</v></c>`:        `there is no shared string "-1"`,
		`<c s="4"><v>46085</v></c>`:     `there is no cell style "4"`,
		`<c s="1"><v>-3</v></c>`:        "-3 is outside the range of dates",
		`<c><v>1,5</v></c>`:             `"1,5" is not a number`,
		`<c t="b"><v>2</v></c>`:         `"2" is not a boolean`,
		`<c t="picture"><v>2</v></c>`:   `unknown type "picture"`,
	} {
		cases = append(cases, splitCase{name: cell, file: withCell(cell).zip(), wantErr: want})
	}
	uncalculated := func(cell string) []byte {
		return withCell(cell).replace(indexPart, "</sheets>", `</sheets><calcPr fullCalcOnLoad="1"/>`).zip()
	}
	runSplitCases(t, append(cases,
		splitCase{name: "placeholder result", file: uncalculated(`<c><f>1+1</f><v>0</v></c>`), wantErr: "no saved result"},
		splitCase{name: "supplied result", file: uncalculated(`<c><f>1+1</f><v>2</v></c>`), want: `{"v":"2"}`},
	))
}

func TestSkippedRowsMayHaveUnusableCells(t *testing.T) {
	const formula = `<row><c><f>SUM(A2:A3)</f></c></row>`
	header, a, b := textRow("v"), textRow("a"), textRow("b")
	last := func(count int) format.ReadSettings { return format.ReadSettings{SkipLastRows: count} }
	runSplitCases(t, []splitCase{
		{name: "title", file: oneSheet(formula + header + a).zip(), settings: format.ReadSettings{SkipLines: 1}, want: `{"v":"a"}`},
		{name: "last", file: oneSheet(header + a + formula).zip(), settings: last(1), want: `{"v":"a"}`},
		{name: "second to last", file: oneSheet(header + a + formula + "<row/>" + b).zip(), settings: last(2), want: `{"v":"a"}`},
		{name: "not skipped", file: oneSheet(header + a + formula + b).zip(), settings: last(1), want: `{"v":"a"}`, wantErr: "row 3, column A"},
		{name: "header", file: oneSheet(formula + a + b).zip(), settings: last(1), wantErr: "row 1, column A"},
	})
}
