package builtin_test

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/convert"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/devices/transform"
)

const declaration = `<?xml version="1.0" encoding="UTF-8"?>`

func TestConvert(t *testing.T) {
	devicetest.CheckProcessor(t, convert.Kind(), "from: json\nto: xml")
	for _, c := range [][3]string{
		{"from: xml\nto: json", `<o id="7"><line>a</line><empty/></o>`, `{"o":{"@id":"7","line":"a","empty":""}}`},
		{"from: xml\nto: json\narrays: line", `<o><line>a</line></o>`, `{"o":{"line":["a"]}}`},
		{"from: xml\nto: csv\nelement: o", `<all><o><z>1</z></o><o><z>2</z><a>x</a></o></all>`, "z,a\n1,\n2,x\n"},
		{"from: json\nto: xml", `{"o":{"z":"<&>","a":[1.10,null],"@id":"\""}}`, declaration + `<o id="&quot;"><z>&lt;&amp;&gt;</z><a>1.10</a><a/></o>`},
		{"from: json\nto: xml\norder: [a, z]\nroot: o", `{"z":1,"a":2}`, declaration + `<o><a>2</a><z>1</z></o>`},
		{"from: json\nto: xml", `{"a b":1}`, `failed: cannot write XML: "a b" cannot be the name of an XML element; rename the key`},
		{"from: json\nto: xml", `{"a":"\u0001"}`, "failed: cannot write XML: a value has the character U+0001, which XML cannot hold"},
		{"from: json\nto: csv", `[{"z":"a,\"b\"","a":12345678901234567890},{"a":"=1+A1","z":-2}]`, "z,a\n\"a,\"\"b\"\"\",12345678901234567890\n-2,'=1+A1\n"},
		{"from: json\nto: csv\ncolumns: [a, z]\ndelimiter: ;\ncrlf: true", `{"z":1,"a":"x\ny"}`, "\"x\ny\";1\r\n"},
		{"from: csv\nto: json", "\uFEFFz;a\r\n007;ü\r\n", `[{"z":"007","a":"ü"}]`},
		{"from: csv\nto: xml\nroot: all\nelement: row", "id\n1\n", declaration + "<all><row><id>1</id></row></all>"},
		{"from: fixed\nto: csv\ncolumns: [{name: id, width: 2}, {name: n, width: 1}]", "07x\n", "id,n\n07,x\n"},
	} {
		if got := read(t, convert.Kind(), c[0], c[1]); got != c[2] {
			t.Errorf("%s on %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
	devicetest.Refuse(t, convert.Kind(), "from: json\nto: xml\ndelimiter: ;", "is for csv")
	devicetest.Refuse(t, convert.Kind(), "from: json\nto: xlsx", "csv")
}

func TestConvertKeepsTheOrderOfTheJQBeforeIt(t *testing.T) {
	for jq, want := range map[string]string{
		`{zip: 1, line: [{sku: 2, qty: 3}], city: 4}`:                                "zip line sku qty city",
		`{a: {id: 1, name: 2}, b: {name: 3, id: 4}}`:                                 "a id name b name id",
		`{id: 1} + {ship: 2, amount: 3}`:                                             "id ship amount",
		`{z: 1} + (if true then {m: 1} else {} end) + {a: 1}`:                        "z m a",
		`if false then {z: 1, a: 1} else {z: 1, m: 1, a: 1} end`:                     "z m a",
		`{z: 1, b: {y: 1}} | .b.c = 1 | .a = 1 | with_entries(select(.value))`:       "z b y c a",
		`def line: {z: 1, a: 1}; {a: 1, z: 1} as $x | {p: ([1] | map(line)), o: $x}`: "p z a o a z",
		`{z: 1} + . + {a: 1}`:                                                        "z m a",
	} {
		run := rehearse(t, "- {name: t, type: transform, jq: '"+jq+"'}\n- {name: c, type: convert, from: json, to: xml, root: root}")
		body := run([]byte(`{"m": 1}`)).Message.Body()
		if got := string(bytes.Join(regexp.MustCompile(`<\w+`).FindAll(body, -1), nil)); got != "<root<"+strings.ReplaceAll(want, " ", "<") {
			t.Errorf("%s: got %s", jq, body)
		}
	}
}

func TestAnEditOfConvertedXMLKeepsItsOrderAndNamespaces(t *testing.T) {
	const body = `<r xmlns:b="urn:b"><name>1</name><id>2</id><b:id>3</b:id><city>4</city></r>`
	const id3 = `<id xmlns="urn:b">3</id>`
	for jq, want := range map[string]string{
		`.r.city = "9"`:  `<r><name>1</name><id>2</id>` + id3 + `<city>9</city></r>`,
		`.r.id |= .[1:]`: `<r><name>1</name>` + id3 + `<city>4</city></r>`,
		`.r.id += [5]`:   `<r><name>1</name><id>2</id>` + id3 + `<id>5</id><city>4</city></r>`,
	} {
		run := rehearse(t, "- {name: in, type: convert, from: xml, to: json}\n- {name: t, type: transform, jq: '"+jq+"'}\n- {name: out, type: convert, from: json, to: xml}")
		if got := string(run([]byte(body)).Message.Body()); got != declaration+want {
			t.Errorf("%s: got %s", jq, got)
		}
	}
}

func TestAPrefixInAValueKeepsItsDeclaration(t *testing.T) {
	run := rehearse(t, "- {name: in, type: convert, from: xml, to: json}\n- {name: out, type: convert, from: json, to: xml}")
	for body, want := range map[string]string{
		`<s:Fault xmlns:s="urn:s"><faultcode>s:Client</faultcode></s:Fault>`:    `<Fault xmlns="urn:s" xmlns:s="urn:s"><faultcode xmlns="">s:Client</faultcode></Fault>`,
		`<r><x xmlns:s="urn:1">s:a</x><y xmlns:s="urn:2">s:b</y><z>t:c</z></r>`: `<r xmlns:s="urn:1"><x>s:a</x><y xmlns:s="urn:2">s:b</y><z>t:c</z></r>`,
		`<r xmlns:a="urn:1" xmlns:p="urn:a" p:ref="a:x"/>`:                      `<r xmlns:a="urn:1" xmlns:a_="urn:a" a_:ref="a:x"/>`,
	} {
		if got := string(run([]byte(body)).Message.Body()); got != declaration+want {
			t.Errorf("%s: got %s", body, got)
		}
	}
	const want = `{"r":{"@xmlns:s":"urn:s","code":"s:Client"}}`
	if got := read(t, convert.Kind(), "from: xml\nto: json", `<r xmlns:s="urn:s"><code>s:Client</code></r>`); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnElementWithOnlyTextIsAStringInAnyNamespace(t *testing.T) {
	const body = `<I xmlns:b="urn:b" xmlns:x="urn:x"><x:Ext>1</x:Ext><b:ID>7</b:ID></I>`
	const want = `{"I":{"@xmlns":"urn:x","#namespace":"","Ext":"1","ID":"7","#namespaces":{"ID":"urn:b"}}}`
	if got := read(t, convert.Kind(), "from: xml\nto: json", body); got != want {
		t.Errorf("got %s", got)
	}
}

func TestATemplateEscapesValuesForItsFormat(t *testing.T) {
	const body = `{"v": "a\"<&\n", "n": 1.10, "s": "12", "markup": "<b/>"}`
	for _, c := range [][3]string{
		{"", `{"a": "x{{ .v }}", "b": {{ .v }}, "n": {{ .n }}, "s": {{ .s }}}`, `{"a": "xa\"<&\n", "b": "a\"<&\n", "n": 1.10, "s": 12}`},
		{"json", `{"s": {{ .s }}, "t": {{ .v | tojson }}}`, `{"s": "12", "t": "a\"<&\n"}`},
		{"", `<a b="{{ .v }}">{{ .v }}</a>`, "<a b=\"a&quot;&lt;&amp;&#10;\">a\"&lt;&amp;\n</a>"},
		{"", `<a>{{ .markup | @html }}{{ .markup | @text }}</a>`, "<a>&lt;b/&gt;<b/></a>"},
		{"text", `<a>{{ .markup }}</a>`, "<a><b/></a>"},
		{"", `Dear {{ .v }}`, "Dear a\"<&\n"},
	} {
		settings := "template: " + strconv.Quote(c[1])
		if c[0] != "" {
			settings += "\nformat: " + c[0]
		}
		if got := read(t, transform.Kind(), settings, body); got != c[2] {
			t.Errorf("%s: got %q, want %q", settings, got, c[2])
		}
	}
}

func TestEveryReaderUsesTheStatedCharset(t *testing.T) {
	// jq runs in a worker for a large body, and reads only a part of it.
	for _, padding := range []string{"", strings.Repeat(" ", 200<<10)} {
		for _, c := range []struct {
			kind           devices.Kind
			settings, body string
		}{
			{transform.Kind(), "jq: .name", "{\"name\": \"M\xfcller \x80\"" + padding + "}"},
			{transform.Kind(), "jq: '[.[]] | first'", "{\"name\": \"M\xfcller \x80\"" + padding + "}"},
			{transform.Kind(), "jq: $text | rtrim", "M\xfcller \x80" + padding},
			{transform.Kind(), `jq: xpath("/a")`, "<?xml version='1.0' encoding='UTF-8'?><a>M\xfcller \x80</a>" + padding},
			{script.Kind(), "source: msg.body = msg.body.name", "{\"name\": \"M\xfcller \x80\"" + padding + "}"},
		} {
			m := devices.NewMessage([]byte(c.body))
			m.SetMeta(devices.CharsetEntry, devices.Text("windows-1252"))
			result := devicetest.Open(t, c.kind, c.settings).Process(t.Context(), m)
			if string(m.Body()) != "Müller €" || m.Charset() != "" {
				t.Errorf("%s on %d bytes: got %.40q in %q, %+v", c.settings, len(c.body), m.Body(), m.Charset(), result)
			}
		}
	}
}

func TestFromdateTakesAFractionAndAZone(t *testing.T) {
	for date, want := range map[string]string{
		"2026-03-04T13:05:00Z":          "1772629500",
		"2026-03-04T13:05:00.250Z":      "1772629500.25",
		"2026-03-04T14:05:00.000+01:00": "1772629500",
		"2026-03-04":                    "failed: jq: fromdate takes a time with its zone",
	} {
		if got := read(t, transform.Kind(), "jq: fromdate", date); got != want && !strings.HasPrefix(got, want+",") {
			t.Errorf("%s: got %s, want %s", date, got, want)
		}
	}
}
