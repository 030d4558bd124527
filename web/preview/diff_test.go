package preview

import (
	"fmt"
	"strings"
	"testing"
)

func TestTextIsShownInItsCharset(t *testing.T) {
	for _, c := range []struct {
		body                  Body
		format, charset, text string
	}{
		{Body{Bytes: []byte("M\xdcLLER"), Charset: "ISO-8859-1"}, "text", "ISO-8859-1", "MÜLLER"},
		{Body{Bytes: []byte("\xff\xfe[\x001\x00]\x00")}, "JSON", "UTF-16LE", "[\n  1\n]"},
		{Body{Bytes: []byte("\xff\xfea\x00\x3d\xd8\x42"), Cut: true}, "text", "UTF-16LE", "a"},
		{Body{Bytes: []byte("<?xml version='1.0' encoding='latin1'?><a>\xfc</a>")}, "XML", "ISO-8859-1", "<?xml version='1.0' encoding='latin1'?>\n<a>ü</a>"},
	} {
		if p := New(c.body, AsFormatted, MaxBytes); p.Format != c.format || p.Charset != c.charset || p.Text() != c.text {
			t.Errorf("%q shows as %s in %s: %q", c.body.Bytes, p.Format, p.Charset, p.Text())
		}
	}
}

func TestADiffShowsOnlyTheRealChange(t *testing.T) {
	repeat := func(format string, n int) (text string) {
		for i := range n {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	items := repeat(`{"sku": %d, "qty": 1},`, 3000)
	large := `{"a": "x", "items": [` + items + `0]}`
	lines := repeat("line %d\n", 5000)
	for _, c := range []struct {
		name, before, after string
		cut                 int
		want                string
	}{
		{"lines that end in CR", "MSH|1\rPID|a\rOBX|1\r", "MSH|1\rPID|b\rOBX|1\r", 0, "-PID|a␍ +PID|b␍"},
		{"sorted keys", `{"z": 1.0, "a": {"y": 1, "b": 2}}`, `{"a":{"b":3,"y":1},"z":1}`, 0, "- .a.b: 2 + .a.b: 3"},
		{"the end of large JSON", large, strings.Replace(large, "0]}", "7]}", 1), 0, "- .items[3000]: 0 + .items[3000]: 7"},
		{"large JSON that is cut", large, strings.Replace(large, `"x"`, `"y"`, 1), 32 << 10, `- .a: "x" + .a: "y"`},
		{"an inserted element", "[1,2,3,4]", "[1,9,2,3,4]", 0, "+ .[1]: 9"},
		{"other prefixes", `<a xmlns="u"><b>1</b><c/></a>`, `<p:a xmlns:p="u"><p:b>2</p:b><p:c/></p:a>`, 0, `- /a/b: "1" + /a/b: "2"`},
		{"text that is cut", lines, strings.Replace(lines, "line 7\n", "seven\n", 1), 1000, "-line 7 +seven"},
		{"many changes", repeat("%d\nsame\n", 200), repeat("%dx\nsame\n", 200), 0, strings.TrimSpace(repeat("-%d +%[1]dx ", 200))},
	} {
		after := Body{Bytes: []byte(c.after), Cut: c.cut > 0}
		if after.Cut {
			after.Bytes = after.Bytes[:c.cut]
		}
		d := NewDiff(Body{Bytes: []byte(c.before)}, after, AsFormatted)
		var changed []string
		for _, line := range d.Lines {
			if line.Class == "added" || line.Class == "removed" {
				changed = append(changed, strings.TrimSpace(line.Text))
			}
		}
		if got := strings.Join(changed, " "); got != c.want || d.Partial != after.Cut {
			t.Errorf("%s: got %.300q, and partial is %t", c.name, got, d.Partial)
		}
	}
}
