package builtin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/convert"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/devices/transform"
)

const (
	msh       = "MSH|^~\\&|A|||||||1\r"
	admission = msh + "PID|1||11~22||Sample^Ada^^|\rOBX|1\rOBX|2\r"
)

func TestAPathDoesNotReadOneMessageOfABatchForAll(t *testing.T) {
	const batch = "BHS|^~\\&|lab\r" + admission + admission + "BTS|2\r"
	for expression, want := range map[string]string{
		`hl7("MSH-3")`:                  "is a batch",
		`hl7_field("PID-3[*]")`:         "is a batch",
		`hl7("BHS-3") + hl7("BTS-1")`:   "lab2",
		`hl7("PID[*]-5.2") | join("+")`: "Ada+Ada",
		`hl7("PID[1]-5.1")`:             "Sample",
	} {
		if got := read(t, transform.Kind(), "jq: '"+expression+"'", batch); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestHL7IsReadAndChangedFromEveryDevice(t *testing.T) {
	changed := func(old, replacement string) string { return strings.Replace(admission, old, replacement, 1) }
	for _, c := range []struct {
		kind           devices.Kind
		settings, want string
	}{
		{transform.Kind(), `hl7: {PID-5.1: 'hl7("PID-5.2") + "|"', PID-5.2: 'hl7("PID-5.1")'}`, changed("Sample^Ada", `Ada\F\^Sample`)},
		{transform.Kind(), "hl7:\n  PID-3: null\n  PID-5: empty\n  OBX[2]: null", strings.Replace(changed("11~22", ""), "OBX|2\r", "", 1)},
		{transform.Kind(), `hl7: {PID-2: 'hl7_field("PID-5")', PID-2.2: '"B"'}`, changed("1||11", "1|Sample^B|11")},
		{transform.Kind(), `hl7: {"OBX[*]-2": '[hl7("OBX[*]-1")[] | "v" + .]'}`, changed("OBX|1\rOBX|2", "OBX|1|v1\rOBX|2|v2")},
		{transform.Kind(), `jq: '$text | hl7_remove("OBX[*]") | hl7_add({"NTE-3": "a^b"}; "PID") | hl7_set("PID-1"; 2)'`,
			msh + "PID|2||11~22||Sample^Ada^^|\rNTE|||a\\S\\b\r"},
		{transform.Kind(), `jq: '[{"MSH-3": "A", "MSH-10": 1}, {"PID-5.2": hl7("PID-5.2")}] | hl7_build'`, msh + "PID|||||^Ada\r"},
		{transform.Kind(), "template: \"MSH|^~\\\\&|{{ hl7(\\\"PID-5\\\") }}\"", `MSH|^~\&|Sample\S\Ada\S\\S\`},
		{transform.Kind(), `hl7: {PID-2: 'hl7("PID-5")', PID-4: 'hl7("PID-3")'}`, changed("1||11~22|", "1|Sample^Ada|11~22|11~22")},
		{transform.Kind(), `hl7: {PID-2: '"\\H\\high\\N\\ c:\\Music\\"'}`, changed("1||11", `1|\H\high\N\ c:\E\Music\E\|11`)},
		{transform.Kind(), "template: 'MSH|^~\\&|{{ hl7_field(\"PID-5\") }}|{{ hl7_field(\"PID-3\") }}'", `MSH|^~\&|Sample^Ada|11~22`},
		{transform.Kind(), `jq: 'hl7_remove([hl7_segments("OBX")[].path, "PID-3[1]"])'`, msh + "PID|1||22||Sample^Ada^^|\r"},
		{transform.Kind(), `jq: 'hl7_segments("PID")[0] | .["PID-5.2.1"] + .["PID-3[2]"]'`, "Ada22"},
		{script.Kind(), `source: 'msg.body = hl7_set(msg.body, "PID-3", hl7("PID-3[*]").reverse())'`, changed("11~22", "22~11")},
		{script.Kind(), `source: 'msg.body = hl7_segments("OBX").map(s => s.path + from_hl7_time("202603")).join()'`, "OBX[1]2026-03,OBX[2]2026-03"},
		{convert.Kind(), "from: hl7\nto: json", `[{"segment":"MSH","MSH-1":"|","MSH-2":"^~\\&","MSH-3.1":"A","MSH-10.1":"1"},` +
			`{"segment":"PID","PID-1.1":"1","PID-3.1":"11","PID-3[2].1":"22","PID-5.1":"Sample","PID-5.2":"Ada"},` +
			`{"segment":"OBX","OBX-1.1":"1"},{"segment":"OBX","OBX-1.1":"2"}]`},
	} {
		if got := read(t, c.kind, c.settings, admission); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.settings, got, c.want)
		}
	}
	for body, want := range map[string]string{
		admission + admission:       "is a batch",
		admission + "OBX|3" + msh:   "segment 5: another message seems to begin here",
		admission + "msh" + msh[3:]: "segment 5: another message seems to begin here",
		admission:                   "the value is the whole message",
	} {
		if got := read(t, transform.Kind(), `hl7: {PID-19: ascii_upcase}`, body); !strings.Contains(got, want) {
			t.Errorf("%q: got %s", body, got)
		}
	}
	if got := read(t, transform.Kind(), `jq: hl7("PID-3")`, "{}"); !strings.Contains(got, "hl7 needs a body of HL7") {
		t.Errorf("got %s", got)
	}
}

func TestAPathThatCannotBeValidIsAFinding(t *testing.T) {
	for settings, want := range map[string]string{
		`jq: hl7("pid-5")`:                      "is not an HL7 path",
		`hl7: {MSH-4: "0450"}`:                  "would lose its zeros",
		`hl7: {MSH-9: '"ADT^A08"'}`:             "would be escaped",
		`jq: hl7_segments("OBX")[0]["OBX.5.1"]`: `write "OBX-5.1"`,
		`jq: hl7("PID-0")`:                      "numbers count from 1",
		`jq: hl7_set("MSH-2"; "x")`:             "the delimiters of a message cannot be changed",
		`jq: from_hl7_time("Mars/Olympus")`:     "is not a time zone",
		`hl7: {PID-5..1: '"x"'}`:                "is not an HL7 path",
		`hl7: {PID-5.1: "1", PID.5.1: "2"}`:     "is the same value as PID-5.1",
		"hl7: {PID-5: \"1\"}\njq: '.'":          "use two transforms",
		"hl7: {PID-5: 'hl7(\"OBX[*]-5[x]\")'}":  "is not an HL7 path",
	} {
		devicetest.Refuse(t, transform.Kind(), settings, want)
	}
}

func TestAChangedHL7MessageKeepsItsCharset(t *testing.T) {
	declared := func(code string) string { return "MSH|^~\\&" + strings.Repeat("|", 16) + code + "\r" }
	for _, c := range []struct{ settings, body, stated, want string }{
		{`hl7: {PID-2: '"ö"'}`, declared("8859/1") + "PID|\xfc", "", declared("8859/1") + "PID|\xfc|\xf6"},
		{`hl7: {PID-2: '"ö"'}`, msh + "PID|u", "ISO-8859-1", msh + "PID|u|\xf6"},
		{`hl7: {PID-2: '"x"'}`, msh + "PID|\xfc", "", msh + "PID|\xfc|x"},
		{`hl7: {MSH-18: '"UNICODE UTF-8"'}`, declared("8859/1") + "PID|\xfc", "", declared("UNICODE UTF-8") + "PID|ü"},
	} {
		m := devices.NewMessage([]byte(c.body))
		if c.stated != "" {
			m.SetMeta(devices.CharsetEntry, devices.Text(c.stated))
		}
		result := devicetest.Open(t, transform.Kind(), c.settings).Process(t.Context(), m)
		if string(m.Body()) != c.want || m.Charset() != c.stated {
			t.Errorf("%s on %q: got %q in %q, %+v", c.settings, c.body, m.Body(), m.Charset(), result)
		}
	}
}

func TestAFileOfHL7IsSplitWithOrWithoutItsEnvelope(t *testing.T) {
	const a, b = msh + "PID|a\xfc\r", msh + "PID|b\r"
	const fhs, bhs = "FHS|^~\\&\r", "BHS|^~\\&\r"
	both := fmt.Sprintf("%q", []string{a, b})
	for file, want := range map[string]string{
		a + b:                                    both,
		"\r\n" + a + "\r\r" + b + "\x1a":         both,
		"\x0b" + a + "\x1c\r\x0b" + b + "\x1c\r": both,
		fhs + bhs + a + b + "BTS|2\rFTS|1\r":     both,
		bhs + a + "BTS\r" + bhs + b + "BTS|1":    both,
		bhs + a + b + "BTS|3\r":                  `line 6: BTS-1 counts "3" messages, but there are 2`,
		fhs + bhs + a + "BTS|1\rFTS|2\r":         `line 6: FTS-1 counts "2" batches, but there are 1`,
		bhs + a + b:                              "line 1: this BHS has no BTS, so the file may be incomplete",
		a + "OBX|1" + b:                          "line 3: another message seems to begin here; it needs a line end before it, and MSH in capitals",
		"id,name\n" + a:                          "line 1: there is text before any MSH segment, so this is not HL7",
	} {
		parts, result := devicetest.Expand(t, split.Kind(), "by: hl7", devices.NewMessage([]byte(file)))
		got := result.Reason
		if parts != nil {
			got = fmt.Sprintf("%q", [][]byte{parts[0].Body(), parts[len(parts)-1].Body()})
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", file, got, want)
		}
	}
}
