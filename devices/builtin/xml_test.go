package builtin_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/convert"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/devices/transform"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

// An element is a document without its spelling. It has children or text.
type element struct {
	name       xml.Name
	attributes []xml.Attr
	children   []element
	text       string
}

func drawElement(r *rapid.T, depth int) element {
	name := func(locals ...string) xml.Name {
		space := rapid.SampledFrom([]string{"", "urn:a", "urn:b"}).Draw(r, "namespace")
		return xml.Name{Space: space, Local: rapid.SampledFrom(locals).Draw(r, "name")}
	}
	text := rapid.StringOf(rapid.RuneFrom([]rune("a0 <&>\"']\n\r\tü€🙂")))
	e := element{name: name("item", "note", "größe")}
	for _, local := range []string{"id", "unit"}[:rapid.IntRange(0, 2).Draw(r, "attributes")] {
		e.attributes = append(e.attributes, xml.Attr{Name: name(local), Value: text.Draw(r, "value")})
	}
	for range rapid.IntRange(0, depth).Draw(r, "children") {
		e.children = append(e.children, drawElement(r, depth-1))
	}
	if e.children == nil {
		e.text = text.Draw(r, "text")
	}
	return e
}

// spell writes an element with random prefixes. It declares them anew on each element, also for other namespaces than before.
func (e element) spell(r *rapid.T, escape func(string) string) string {
	prefixes := rapid.Permutation([]string{"a", "b", "ns2"}).Draw(r, "prefixes")
	prefixOf := map[string]string{"": "", "urn:a": prefixes[0] + ":", "urn:b": prefixes[1] + ":"}
	name := prefixOf[e.name.Space] + e.name.Local
	defaultNamespace := ""
	if rapid.Bool().Draw(r, "is the default") {
		name = e.name.Local
		defaultNamespace = e.name.Space
	}
	text := fmt.Sprintf(`<%s xmlns=%q xmlns:%s="urn:a" xmlns:%s="urn:b"`, name, defaultNamespace, prefixes[0], prefixes[1])
	for _, a := range e.attributes {
		text += fmt.Sprintf(` %s%s="%s"`, prefixOf[a.Name.Space], a.Name.Local, escape(a.Value))
	}
	text += ">" + escape(e.text)
	for _, child := range e.children {
		text += child.spell(r, escape)
	}
	return text + "</" + name + ">"
}

func (e element) encode(r *rapid.T) []byte {
	form := rapid.SampledFrom([]string{"", "UTF-8", "a mark", "ISO-8859-1", "windows-1252", "UTF-16", "UTF-16BE", "UTF-16LE"}).Draw(r, "form")
	text := e.spell(r, func(value string) string {
		var escaped strings.Builder
		_ = xml.EscapeText(&escaped, []byte(value))
		if form == "ISO-8859-1" || form == "windows-1252" {
			return strings.NewReplacer("€", "&#8364;", "🙂", "&#x1F642;").Replace(escaped.String())
		}
		return escaped.String()
	})
	declared := `<?xml version="1.0" encoding="` + form + `"?>` + "\r\n" + text
	switch form {
	case "":
	case "a mark":
		text = "\uFEFF" + text
	case "UTF-8":
		text = declared
	case "UTF-16":
		text = inUTF16(rapid.SampledFrom([]unicode.Endianness{unicode.BigEndian, unicode.LittleEndian}).Draw(r, "order"), unicode.UseBOM, declared)
	case "UTF-16BE":
		text = inUTF16(unicode.BigEndian, unicode.IgnoreBOM, declared)
	case "UTF-16LE":
		text = inUTF16(unicode.LittleEndian, unicode.IgnoreBOM, declared)
	default:
		text, _ = charmap.Windows1252.NewEncoder().String(declared)
	}
	return []byte(text)
}

// all returns the element and its descendants, in the document's order.
func (e element) all() []element {
	all := []element{e}
	for _, child := range e.children {
		all = append(all, child.all()...)
	}
	return all
}

// answers returns what the channel's XPaths must give.
func (e element) answers() string {
	var items, itemsInA, idsInB int
	notes := []string{}
	for _, d := range e.all() {
		if d.name.Local == "item" {
			items++
		}
		if d.name == (xml.Name{Space: "urn:a", Local: "item"}) {
			itemsInA++
		}
		if len(d.attributes) > 0 && d.attributes[0].Name.Space == "urn:b" {
			idsInB++
		}
		if d.name.Local == "note" && d.children == nil {
			notes = append(notes, d.text)
		}
	}
	text, _ := json.Marshal([]any{items, itemsInA, idsInB, notes})
	return string(text)
}

// readElement reads what follows a start tag with encoding/xml, which shares no code with convert's reading of names.
func readElement(decoder *xml.Decoder, start xml.StartElement) element {
	e := element{name: start.Name}
	for _, a := range start.Attr {
		if a.Name.Space != "xmlns" && a.Name.Local != "xmlns" {
			e.attributes = append(e.attributes, a)
		}
	}
	for {
		token, _ := decoder.Token()
		switch token := token.(type) {
		case xml.StartElement:
			e.children = append(e.children, readElement(decoder, token))
		case xml.CharData:
			e.text += string(token)
		case xml.EndElement, nil:
			return e
		}
	}
}

func rehearse(t *testing.T, rest string) func(body []byte) rehearsal.Result {
	kinds := []devices.Kind{transform.Kind(), convert.Kind(), script.Kind()}
	text := "name: c\nnamespaces: {a: 'urn:a', b: 'urn:b'}\ndevices:\n- {name: q, type: queue}\n" + rest
	file, findings := config.Loader{Kinds: kinds}.Parse("c.yaml", []byte(text))
	if findings != nil {
		t.Fatal(findings)
	}
	channel, err := rehearsal.Open(file, rehearsal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(channel.Close)
	return func(body []byte) rehearsal.Result {
		return channel.Run(t.Context(), rehearsal.Input{Message: devices.NewMessage(body)})
	}
}

func TestXMLMeansTheSameInEverySpelling(t *testing.T) {
	const paths = `[xpath("count(//item)"), xpath("count(//a:item)"), xpath("count(//@b:id)"), ([xpath("//note[not(*)]") // empty] | flatten)]`
	ask := rehearse(t, "- {name: ask, type: transform, jq: '"+paths+"'}")
	toJSON := rehearse(t, "- {name: read, type: convert, from: xml, to: json}")
	toXML := rehearse(t, "- {name: write, type: convert, from: json, to: xml}")
	proptest.Check(t, func(r *rapid.T) {
		document := drawElement(r, 3)
		first := document.encode(r)
		second := document.encode(r)
		converted := toJSON(first).Message.Body()
		if other := toJSON(second).Message.Body(); string(other) != string(converted) {
			r.Fatalf("%q gives %s, but %q gives %s", first, converted, second, other)
		}
		back := toXML(converted).Message.Body()
		if got := readElement(xml.NewDecoder(strings.NewReader(string(back))), xml.StartElement{}); fmt.Sprint(got.children) != fmt.Sprint([]element{document}) {
			r.Fatalf("%q came back as %q", first, back)
		}
		if again := toJSON(back).Message.Body(); string(again) != string(converted) {
			r.Fatalf("%s came back as %s", converted, again)
		}
		for _, body := range [][]byte{first, second, back} {
			result := ask(body)
			var value any
			_ = json.Unmarshal(result.Message.Body(), &value)
			if got, _ := json.Marshal(value); string(got) != document.answers() {
				r.Fatalf("%q gives %s, want %s; %s", body, got, document.answers(), result.Reason)
			}
		}
	})
}

func TestXPathNeverMissesAnElementForItsPrefix(t *testing.T) {
	const body = `<S:Envelope xmlns:S="urn:soap"><ns2:Status xmlns:ns2="urn:x">ERROR</ns2:Status></S:Envelope>`
	for path, want := range map[string]string{
		"//Status":               "ERROR",
		"/S:Envelope/ns2:Status": "ERROR",
		"//soap:Status":          `failed: jq: the document does not declare the prefix "soap"`,
	} {
		if got := read(t, transform.Kind(), "jq: xpath("+strconv.Quote(path)+")", body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	inScript := rehearse(t, `- {name: s, type: script, source: 'msg.body = xpath("/a:o/a:id")'}`)
	if got := inScript([]byte(`<o xmlns="urn:a"><id>7</id></o>`)); string(got.Message.Body()) != "7" {
		t.Errorf("a script got %q: %s", got.Message.Body(), got.Reason)
	}
}

func TestEachXMLPartIsADocumentWithItsNamespaces(t *testing.T) {
	const body = "<?xml version='1.0' encoding='ISO-8859-1'?>\n<orders xmlns='urn:a' xmlns:b='urn:b'>\n" +
		"<order b:id='1'><note>M\xfcller</note></order><order b:id='2'/></orders>"
	parts, result := devicetest.Expand(t, split.Kind(), "by: xml\nelement: order", devices.NewMessage([]byte(body)))
	ask := rehearse(t, `- {name: ask, type: transform, jq: '[xpath("/a:order/@b:id"), xpath("//note")]'}`)
	var got []string
	for _, part := range parts {
		got = append(got, string(ask(part.Body()).Message.Body()))
	}
	if strings.Join(got, " ") != `["1","Müller"] ["2",null]` {
		t.Errorf("got %q, %+v", got, result)
	}
	for body, want := range map[string]string{
		"<orders><order/>\n<order></orders>":    "line 2: <order> of line 2 is closed by </orders>",
		"<orders><order/>\n<order>":             "line 2: the XML ends before <order>",
		"<orders>\n<Order/></orders>":           `line 2: there is no element "order", but there is "Order"`,
		"<orders><order>a & b</order></orders>": "write & as &amp;",
	} {
		parts, result := devicetest.Expand(t, split.Kind(), "by: xml\nelement: order", devices.NewMessage([]byte(body)))
		if len(parts) > 0 || !result.Permanent || !strings.Contains(result.Reason, want) {
			t.Errorf("%q: got %d parts, %+v", body, len(parts), result)
		}
	}
}
