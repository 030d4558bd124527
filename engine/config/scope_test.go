package config_test

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// withHead returns a channel file with more top-level keys, on line 2, and a program.
func withHead(keys, jq string) string {
	return "name: c\n" + keys + "\ndevices:\n  - {name: store, type: queue}\n  - {name: d, type: shape, jq: '" + jq + "'}\n"
}

// workbook returns an xlsx file with one sheet, whose cells are given as XML.
func workbook(t *testing.T, rows string) string {
	t.Helper()
	const relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	var out strings.Builder
	archive := zip.NewWriter(&out)
	err := archive.AddFS(folder(
		"_rels/.rels", `<Relationships><Relationship Id="r" Type="`+relations+`/officeDocument" Target="xl/workbook.xml"/></Relationships>`,
		"xl/workbook.xml", `<workbook xmlns:r="`+relations+`"><sheets><sheet name="One" sheetId="1" r:id="s"/></sheets></workbook>`,
		"xl/_rels/workbook.xml.rels", `<Relationships><Relationship Id="s" Type="`+relations+`/worksheet" Target="one.xml"/></Relationships>`,
		"xl/one.xml", "<worksheet><sheetData>"+rows+"</sheetData></worksheet>"))
	if err != nil || archive.Close() != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTablesAsTheyAreSaved(t *testing.T) {
	cell := func(value string) string { return `<c t="inlineStr"><is><t>` + value + `</t></is></c>` }
	for setting, content := range map[string]string{
		"t.csv":                                "id,city\n42,Köln\n",
		"./T.CSV":                              "\uFEFFid;city\r\n\r\n 42 ;Köln\r\n;\r\n",
		"t.tsv":                                "id\tcity\n42\tKöln",
		"{file: t.csv, charset: windows-1252}": "id,city\n42,K\xf6ln\n",
		"{file: t.csv, skip_lines: 1, columns: [id, city]}": "Cities\nID,City\n42,Köln\n",
		"t.xlsx": workbook(t, "<row>"+cell("id")+cell("city")+"</row><row><c><v>42</v></c>"+cell("Köln")+"</row>"),
	} {
		files := folder("c.yaml", withHead("tables: {t: "+setting+"}", `lookup("t"; .id)`))
		for _, name := range []string{"t.csv", "T.CSV", "t.tsv", "t.xlsx"} {
			files[name] = text(content)
		}
		if got := evaluate(t, mustLoad(t, nil, files)[0], `{"id":42}`); got != `{"city":"Köln","id":"42"}` {
			t.Errorf("%s: got %s", setting, got)
		}
	}
}

func TestLibrariesUseTablesAndEarlierLibraries(t *testing.T) {
	files := folder(
		"sub/c.yaml", withHead(`import: [lib/a.jq, 'lib\b.jq']`+"\ntables: {country_code: tables/country_codes_2026.csv}", "address"),
		"sub/lib/a.jq", "\uFEFF# costs ${PRICE}\r\ndef city: lookup(\"country_code\"; .id).city;\r\n",
		"sub/lib/b.jq", `def address: "to " + city;`,
		"sub/tables/country_codes_2026.csv", "id,city\nDE,Bremen\n")
	c := mustLoad(t, nil, files)[0]
	if got := evaluate(t, c, `{"id":"DE"}`); got != "to Bremen" || c.HasRealSecrets() {
		t.Errorf("got %s, and the secrets %q", got, c.Redactor.Secrets())
	}
}

func TestFindingsOfTablesAndLibraries(t *testing.T) {
	table := func(setting, name, content string) fstest.MapFS {
		return folder("c.yaml", withHead("tables: {t: "+setting+"}", `lookup("t"; 1)`), name, content)
	}
	library := func(content string) fstest.MapFS {
		return folder("c.yaml", withHead("import: a.jq", "a"), "a.jq", content)
	}
	const outside = "write a relative path to a file in this file's folder, or below it"
	for name, c := range map[string]struct {
		files fstest.MapFS
		want  string
	}{
		"a repeated key": {table("t.csv", "t.csv", "id,a\n1,\"x\ny\"\n\n2,b\n 1,c\n"),
			`t.csv:6:1: the key "1" is already on line 2; each row needs its own value in the first column, "id"`},
		"no key":        {table("t.csv", "t.csv", "id,a\n1,b\n,c\n"), `t.csv:3:1: the row has no key; the first column, "id", needs a value`},
		"an empty file": {table("t.csv", "t.csv", ""), "t.csv:1:1: the file is empty; a table has at least a header"},
		"a large file":  {table("t.csv", "t.csv", strings.Repeat("a", 10<<20+1)), "c.yaml:2:10: tables.t: t.csv cannot be read: it is larger than the limit of 10MB"},
		"a YAML table":  {table("t.yaml", "t.yaml", "DE: Bremen"), "t.yaml:1:1: a table's file name must end in .csv, .tsv, .txt or .xlsx"},
		"no file":       {table("t.csv", "u.csv", ""), "c.yaml:2:10: tables.t: t.csv cannot be read: file does not exist"},
		"a folder":      {table("t.csv", "t.csv/a", ""), "c.yaml:2:10: tables.t: t.csv cannot be read: it is not a regular file"},
		"a path up":     {table("a/../../t.csv", "t.csv", ""), "c.yaml:2:13: tables.t: " + outside},
		"a full path":   {table("/t.csv", "t.csv", ""), "c.yaml:2:13: tables.t: " + outside},
		"another format's setting": {table("{file: t.csv, sheet: One}", "t.csv", "id\n"),
			"c.yaml:2:27: tables.t.sheet: this setting is for xlsx, and has no effect here: leave it out"},
		"an unknown table": {folder("c.yaml", withHead("", `lookup("t"; 1)`)),
			`c.yaml:5:32: jq: there is no table "t"; name its file under tables, at the top of the channel file`},
		"a syntax error":  {library("def a: 1;\r\ndef b: 1 ];"), `a.jq:2:10: unexpected token "]" at line 2, character 10 of the jq`},
		"an unknown name": {library("def a: 1;\n\ndef b: a(1);"), "a.jq:3:8: function not defined: a/1"},
		"a variable":      {library("def a:\n  \"${instance.url}\";"), "a.jq:2:4: ${…} is not filled in within a library; pass the value to the definition as an argument"},
		"another charset": {library("def a: \"K\xf6ln\";"), "a.jq:1:1: the file is not text in UTF-8; save it in that charset"},
	} {
		t.Run(name, func(t *testing.T) { checkFindings(t, c.files, c.want) })
	}
}

func TestChannelsShareOneParsedTable(t *testing.T) {
	channels := mustLoad(t, nil, folder(
		"c.yaml", withHead("tables: {t: a.csv}", "."),
		"p.yaml", "tables: {t: '${instance.file}'}\n"+partners("[{name: a, file: a.csv}, {name: b, file: a.csv}, {name: c, file: b.csv}]", "type: wait")+
			"  - {name: later, type: queue}\n",
		"a.csv", "id\n1\n", "b.csv", "id\n1\n"))
	for i, c := range channels {
		if shares := c.Scope.Tables["t"] == channels[0].Scope.Tables["t"]; shares != (i < 3) {
			t.Errorf("%s shares the first table: %t", c.Name, shares)
		}
	}
}

func TestASharedFileCountsTowardTheVersionOfItsUsers(t *testing.T) {
	plain := string(named("plain").Data)
	enter(t, folder("c.yaml", withHead("import: a.jq\ntables: {t: t.csv}", "a"), "plain.yaml", plain, "q.yaml", partners("p.csv", sendToURL),
		"a.jq", "def a: 1;", "t.csv", "id\n1\n", "p.csv", "name,url\na,http://a\n", "other.csv", ""))
	loader := newLoader(nil)
	for _, edit := range []struct{ file, content, changed string }{
		{"a.jq", "def a: 2;", "c"}, {"t.csv", "id\n2\n", "c"}, {"p.csv", "name,url\na,http://b\n", "p-a"}, {"other.csv", "x", ""},
	} {
		before, _ := loader.Load(".")
		digest := loader.Digest(".")
		if err := os.WriteFile(edit.file, []byte(edit.content), 0o600); err != nil {
			t.Fatal(err)
		}
		after, findings := loader.Load(".")
		checkLoad(t, after, findings, "c.yaml plain.yaml q.yaml")
		if changed := loader.Digest(".") != digest; changed != (edit.changed != "") {
			t.Errorf("%s changes the folder's digest: %t", edit.file, changed)
		}
		for i, c := range after {
			want := c.Name == edit.changed
			if (c.Version != before[i].Version) != want || (c.InputDigest != before[i].InputDigest) != want {
				t.Errorf("%s must change %s: %t", edit.file, c.Name, want)
			}
		}
		if want := fmt.Sprintf("%.4x", sha256.Sum256([]byte(plain))); after[1].Version != want {
			t.Errorf("a channel without shared files has the version %s, want %s", after[1].Version, want)
		}
	}
}

func TestSharedFilesMayBeLinksWithinTheFolder(t *testing.T) {
	enter(t, fstest.MapFS{
		"map/..2026_01/c.yaml":   text(withHead("import: lib/a.jq\ntables: {t: t.csv}", "a")),
		"map/..2026_01/lib/a.jq": text(`def a: lookup("t"; 1).id;`), "map/..2026_01/t.csv": text("id\n1\n"),
		"map/..data": link("..2026_01"), "map/c.yaml": link("..data/c.yaml"), "map/lib": link("..data/lib"), "map/t.csv": link("..data/t.csv"),
		"mounted":       link("map"),
		"leaves/c.yaml": text(withHead("import: a.jq", ".")), "leaves/a.jq": link("../map/lib/a.jq"),
	})
	for _, path := range []string{"mounted", "mounted/c.yaml"} {
		channels, findings := newLoader(nil).Load(path)
		checkLoad(t, channels, findings, "mounted/c.yaml")
	}
	channels, findings := newLoader(nil).Load("leaves")
	checkLoad(t, channels, findings, "", "leaves/c.yaml:2:1: import[0]: a.jq cannot be read: path escapes")
}
