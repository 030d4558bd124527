package split_test

import (
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func inUTF16(order binary.ByteOrder, text string) string {
	encoded, _ := binary.Append(nil, order, utf16.Encode([]rune("\uFEFF"+text)))
	return string(encoded)
}

func expand(t *testing.T, settings, body string) (bodies []string, _ devices.Result) {
	t.Helper()
	children, result := devicetest.Expand(t, split.Kind(), settings, devices.NewMessage([]byte(body)))
	for _, child := range children {
		bodies = append(bodies, string(child.Body()))
	}
	return bodies, result
}

func TestCommonCSVVariantsGiveTheSameRows(t *testing.T) {
	const (
		clean = "id,name\n007,Zoë 🙂\n1.10,\"a\n\"\"b\"\"\"\n"
		want  = `{"id":"007","name":"Zoë 🙂"} {"id":"1.10","name":"a\n\"b\""}`
	)
	with := strings.NewReplacer
	// A spreadsheet ends its rows in its system's way, and keeps LF within a value.
	endingIn := func(end string) string { return with("a\n", "a\n", "\n", end).Replace(clean) }
	for name, c := range map[string][2]string{
		"clean":                  {"", clean},
		"no last line end":       {"", strings.TrimSpace(clean)},
		"a BOM and CRLF":         {"", "\uFEFF" + endingIn("\r\n")},
		"CR":                     {"", endingIn("\r")},
		"Excel's Unicode text":   {"", inUTF16(binary.LittleEndian, with(",", "\t").Replace(endingIn("\r\n")))},
		"CRLF converted twice":   {"", endingIn("\r\r\n")},
		"two BOMs":               {"", "\uFEFF\uFEFF" + clean},
		"a quoted sep line":      {"", "\"SEP=;\"\r\n" + with(",", ";").Replace(clean)},
		"big-endian":             {"", inUTF16(binary.BigEndian, clean)},
		"semicolons":             {"delimiter: ;", with(",", ";").Replace(clean)},
		"semicolons, not stated": {"", with(",", ";").Replace(clean)},
		"bars":                   {"", with(",", "|").Replace(clean)},
		"no header":              {"columns: [id, name]", with("id,name\n", "").Replace(clean)},
		"another letter case":    {"columns: [id, name]", with("id,name", "ID,Name").Replace(clean)},
		"a title that varies":    {"columns: [id, name]\nheader: true", "The 5\" report, May\nby: Ann\n\n" + with(",", ";").Replace(clean)},
		"a sep line":             {"", "sep=;\r\n" + with(",", ";").Replace(clean)},
		"empty rows":             {"", "\n,\n\"\",\"\"\n" + with("🙂\n", "🙂\n\n,,,\n  \n").Replace(clean) + ",\n\n"},
		"empty columns":          {"", ",id,,name,,\n,007,,Zoë 🙂,,\n,1.10,,\"a\n\"\"b\"\"\"\n"},
		"a comma after each row": {"", "id,name\n007,Zoë 🙂,\n1.10,\"a\n\"\"b\"\"\",\n"},
		"a padded header":        {"", with("id,name", " id , name").Replace(clean)},
		"spaces after commas":    {"", with(",", ", ").Replace(clean)},
		"a title":                {"skip_lines: 1", "The 5\" report; May\n\n" + clean},
		"units":                  {"skip_first_rows: 1", with("name\n", "name\n\nno.,text\n").Replace(clean)},
		"totals and a footer":    {"skip_last_rows: 2", clean + "Total,2\n\nEnd of report\n,\n"},
	} {
		if got, result := expand(t, "by: csv\n"+c[0], c[1]); strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %+v", name, got, result)
		}
	}
}

func TestSettingsReadWhatPartnersSend(t *testing.T) {
	const fixed = "by: fixed\ncolumns: [{name: id, width: 3}, {width: 1}, {name: name, width: 6}]\n"
	for _, c := range [][3]string{
		{"by: csv\ncharset: windows-1252", "Name;Preis\r\nM\xfcller;1,50 \x80\r\n", `{"Name":"Müller","Preis":"1,50 €"}`},
		{"by: csv\ncharset: windows-1252", "\uFEFFName\nMüller\n", `{"Name":"Müller"}`},
		{"by: csv\nlazy_quotes: true\ncolumns: [id, item, qty]", "A1,Monitor 27\" matte,2\n", `{"id":"A1","item":"Monitor 27\" matte","qty":"2"}`},
		{"by: csv", "a,b\r\n1,\"x\r\ny\rz\n\"\r\n", `{"a":"1","b":"x\r\ny\rz\n"}`},
		{"by: csv\nheader: true", "id,1\n7,8\n", `{"1":"8","id":"7"}`},
		{fixed, "007|Müller\r\n\r\n 12|Li    \r\n", `{"id":"007","name":"Müller"} {"id":"12","name":"Li"}`},
		{fixed + "charset: ISO-8859-1\nshort_lines: true", "007|M\xfc\n008", `{"id":"007","name":"Mü"} {"id":"008","name":""}`},
	} {
		if got, result := expand(t, c[0], c[1]); strings.Join(got, " ") != c[2] {
			t.Errorf("%s on %q: got %q, %+v", c[0], c[1], got, result)
		}
	}
}

func TestUnitsTotalsAndExtraColumnsAreData(t *testing.T) {
	const want = `{"id":"","note":"","weight":"kg"} {"id":"1","note":"x","weight":"2"} {"id":"Total","note":"","weight":"2"}`
	if got, result := expand(t, "by: csv", "id,weight,note\n,kg,\n1,2,x\nTotal,2,\n"); strings.Join(got, " ") != want {
		t.Errorf("got %q, %+v", got, result)
	}
}

func TestSkippingEveryRowFilters(t *testing.T) {
	got, result := expand(t, "by: csv\nskip_first_rows: 1\nskip_last_rows: 5", "id,weight\n,kg\nTotal,0\n")
	if got != nil || result.Outcome != devices.Filtered || !strings.Contains(result.Reason, "except the skipped ones") {
		t.Errorf("got %q, %+v", got, result)
	}
}

func TestFaultsNameTheirCauseAndLine(t *testing.T) {
	const byCSV, fixed = "by: csv", "by: fixed\ncolumns: [{name: id, width: 3}, {name: name, width: 5}]"
	loneSurrogate := inUTF16(binary.LittleEndian, "a\n") + "\x00\xd8b\x00"
	for _, c := range [][3]string{
		{byCSV + "\ndelimiter: ','", "\na;b\n1,5;2\n", `line 2: the header looks divided by ";", not ","; set delimiter: ";"`},
		{byCSV, "a;b, net\n1;2,5\n", `line 1: the rows can be divided by "," or by ";"; set delimiter`},
		{byCSV, "A1,Monitor,2\nA2,Cable,3\n", `line 1: column 3 is named "2", which looks like a value; set columns`},
		{byCSV, "Orders\na;b\n1;2\n", "set skip_lines: 1"},
		{byCSV + "\ncolumns: [id, qty]", "id,amount\n1,2\n", `line 1: the header has no column "qty"`},
		{fixed, "001Ann  \n002\n", "line 2: the row ends after column 1, but the setting columns has 2; set short_lines"},
		{byCSV + "\ncolumns: [id, qty]\nheader: true", "1,2\n3,4\n", `line 1: the header has no column "id"`},
		{byCSV + "\ncolumns: [id, qty]\nheader: true", strings.Repeat("1,2\n", 30), `line 1: the header has no column "id"`},
		{fixed, "001Ann  x\n", "line 1: column 3 has a value"},
		{byCSV + "\ndelimiter: ;", "a,b\n1,2\n", `divided by ","`},
		{byCSV, "a,b,a \n1,2,3\n", `line 1: columns 1 and 3 are both named "a"`},
		{byCSV, "a,,c\n1,,3\n1,2,3\n", "line 3: column 2 has a value, but no name"},
		{byCSV, "a,b\n\"1\n\",2\n\n3\n", "line 5: the row ends after column 1"},
		{byCSV, "a,b\n1,2\n1,2,3\n", "line 3: column 3 has a value"},
		{byCSV, "a,b,c\n1,x,\n2,Doe, J,\n", "line 3: the row has 4 columns, but line 2 has 3"},
		{byCSV, "Report,\na,b\n1,2\n", "set skip_lines"},
		{byCSV, "a,b\n1,2\n\uFEFFa,b\n", "line 3: the header is repeated"},
		{byCSV, "a\n1\n\uFEFFa\n2\n", "line 3: the header is repeated"},
		{"by: json", "[1,\n2,\n]", "line 3, character 1: the body is not valid JSON: invalid character ']'"},
		{"items: .lines", "{\"lines\": []}\n{}\n", "line 2, character 1: the body is not valid JSON"},
		{byCSV + "\nskip_lines: 1", "title\na,b\n1,\"2\n3,4\n", "line 3: a quote is not closed"},
		{byCSV + "\nskip_last_rows: 1", "a,b\n1,2\n3,\"4\n5,6\nTotal,12\n", "line 3: a quote is not closed"},
		{byCSV, "a,b\n1,5\" nail\n", "line 2: a value has a quote but does not begin with one; set lazy_quotes"},
		{byCSV, "a,b\n" + strings.Repeat(",", 20_000), "line 2: the row has more than 16384 columns"},
		{byCSV, "a\nZo\xeb\n", "line 2, character"},
		{byCSV, "a\x00,\x00b\x00", "line 1, character"},
		{"by: lines", "\uFEFFa\n\xff", "line 2, character"},
		{"by: lines", loneSurrogate, "line 2, character"},
		{"by: lines", inUTF16(binary.LittleEndian, "a") + "b", "line 1, character"},
		{"by: json", "[\n\"Zo\xeb\"]", "line 2, character"},
	} {
		if parts, got := expand(t, c[0], c[1]); len(parts) > 0 || !got.Permanent || !strings.Contains(got.Reason, c[2]) {
			t.Errorf("%.60q: got %q, %+v, want %q", c[1], parts, got, c[2])
		}
	}
}

func TestLinesAndJSONInUTF16(t *testing.T) {
	for settings, text := range map[string]string{"by: lines": "é\r\n🙂\r\n", "by: json": `["é", "🙂"]`} {
		if got, result := expand(t, settings, inUTF16(binary.LittleEndian, text)); strings.Join(got, " ") != "é 🙂" {
			t.Errorf("%s: got %q, %+v", settings, got, result)
		}
	}
}

func TestAnyWrittenRowComesBack(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		value := rapid.StringOf(rapid.RuneFrom([]rune("a0 ,;\t\r\n\"\\é\uFFFD")))
		want := map[string]string{"id": "1", "x y": value.Draw(r, "x"), "z": value.Draw(r, "z")}
		var file strings.Builder
		if err := csv.NewWriter(&file).WriteAll([][]string{{"x y", "id", "z"}, {want["x y"], "1", want["z"]}}); err != nil {
			r.Fatal(err)
		}
		var got map[string]string
		bodies, result := expand(t, "by: csv", file.String())
		if len(bodies) != 1 || json.Unmarshal([]byte(bodies[0]), &got) != nil || !maps.Equal(got, want) {
			r.Fatalf("%q: got %q, %+v", file.String(), bodies, result)
		}
	})
}
