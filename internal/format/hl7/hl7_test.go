package hl7_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

const (
	header = "MSH|^~\\&|LIS|LAB|EHR|WARD|20260304||ORU^R01|7|P|2.5\r"
	result = header + "PID|1||11^^^A&1.2&ISO~22^^^B||Sample^Ada^^^|\"\"||\r" +
		"OBR|1\rNTE|1||on the order\rOBX|1|ST|||salt & pepper^2\rNTE|1||first\rNTE|2||second\r" +
		"OBR|2\rOBX|1|FT|||a\\F\\b\\S\\c\\T\\d\\R\\e\\E\\f\\X41C3A4\\\\.br\\\\H\\g\\Zown\\ C:\\tmp\rZZ1\r"
)

func parse(t testing.TB, text string) *hl7.Message {
	t.Helper()
	m, err := hl7.ParseText(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return m
}

func get(m *hl7.Message, path string) string {
	value, err := m.Get(hl7.MustPath(path))
	if err != nil {
		return err.Error()
	}
	return string(jsonvalue.Append(nil, value))
}

func set(t testing.TB, text, path string, value any) string {
	t.Helper()
	e := parse(t, text).Edit()
	if err := e.Set(hl7.MustPath(path), value); err != nil {
		return err.Error()
	}
	changed, _ := e.Bytes()
	return string(changed)
}

func TestAPathReadsTheSameWhateverTheSegmentsEndIn(t *testing.T) {
	for _, text := range []string{
		result, "\uFEFF" + result, strings.ReplaceAll(result, "\r", "\n"), strings.ReplaceAll(result, "\r", "\r\n\r\n"), strings.TrimSuffix(result, "\r"),
	} {
		m := parse(t, text)
		for path, want := range map[string]string{
			"MSH-1":       `"|"`,
			"MSH-2":       `"^~\\&"`,
			"MSH.9.2":     `"R01"`,
			"PID-3.1":     `"11"`,
			"PID-3[2].1":  `"22"`,
			"PID-3[*].4":  `["A&1.2&ISO","B"]`,
			"PID-3.4.2":   `"1.2"`,
			"PID-5.1.1":   `"Sample"`,
			"PID-5.3":     `null`,
			"PID-6":       `"\"\""`,
			"PID-99":      `null`,
			"PV1-3":       `null`,
			"PV1[*]-3":    `[]`,
			"NTE[*]-3":    `["on the order","first","second"]`,
			"OBX-5":       `"salt & pepper^2"`,
			"OBX[2]-5":    `"a|b^c&d~e\\fAä\n\\H\\g\\Zown\\ C:\\tmp"`,
			"ZZ1":         `"ZZ1"`,
			"OBX[3]-5[2]": `null`,
		} {
			if got := get(m, path); got != want {
				t.Errorf("%s of %.12q: got %s, want %s", path, text, got, want)
			}
		}
	}
}

func TestOnlyDeclaredDelimitersCount(t *testing.T) {
	for _, c := range [][3]string{
		{"MSH#$%*@#A\rPID#a|b^c$d*F*e@f", "PID-1.2.1", `"d#e"`},
		{"MSH|^~|A\rPID|a&b\\F\\", "PID-1.1.1", `"a&b\\F\\"`},
		{"MSH|^~\\|A\rPID|a&b\\F\\", "PID-1.1.1", `"a&b|"`},
		{"MSH|^~\\&#|A\rPID|a\\P\\", "PID-1", `"a#"`},
		{"MSH|^~\\&#|A", "MSH-3", `"A"`},
		{header + "OBX|1|TX|||line one\nTWO|three\rNTE|1", "OBX-5", `"line one\nTWO"`},
	} {
		if got := get(parse(t, c[0]), c[1]); got != c[2] {
			t.Errorf("%s of %q: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
	for _, text := range []string{"", "PID|1", "MSH|", "MSH|^|A", "MSH|^^\\&|A", "MSH|^~\\&#!|A", "MSH is a segment"} {
		if _, err := hl7.ParseText(text); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}

func TestSettingAValueChangesNothingElse(t *testing.T) {
	const pid = "PID|1||11^^^A~22|^^|x&y||\n"
	for _, c := range []struct {
		path  string
		value any
		want  string
	}{
		{"PID-3.4", "B", "PID|1||11^^^B~22|^^|x&y||\n"},
		{"PID-3[3].2", 5, "PID|1||11^^^A~22~^5|^^|x&y||\n"},
		{"PID-3[*].1", nil, "PID|1||^^^A~|^^|x&y||\n"},
		{"PID-9", "a|b^c~d&e\\f\rg\nh", "PID|1||11^^^A~22|^^|x&y||||a\\F\\b\\S\\c\\R\\d\\T\\e\\E\\f\\X0D\\g\\.br\\h\n"},
		{"PID-4", `""`, "PID|1||11^^^A~22|\"\"|x&y||\n"},
		{"PID-3", []any{map[string]any{"1": "a", "4": "B"}, "c"}, "PID|1||a^^^B~c|^^|x&y||\n"},
		{"PID-30.2", nil, pid},
		{"ZPI-2", "new", pid + "ZPI||new\r"},
		{"PID", nil, ""},
	} {
		if got := set(t, header+pid, c.path, c.value); got != header+c.want {
			t.Errorf("%s: got %q, want %q", c.path, strings.TrimPrefix(got, header), c.want)
		}
	}
	if got := set(t, header+pid, "PID[3]-1", "x"); !strings.Contains(got, "has only 1 PID") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAValueThatIsReadIsDecoded(t *testing.T) {
	const odd = header + "PID|1||11||M\xfcller\r"
	m := parse(t, odd)
	if got := get(m, "PID-3") + get(m, "PID-5"); !strings.HasPrefix(got, `"11"PID-5 cannot be read`) {
		t.Errorf("got %s", got)
	}
	if got := set(t, odd, "PID-3", "12"); got != strings.Replace(odd, "11", "12", 1) {
		t.Errorf("got %q", got)
	}
	if got := set(t, odd, "PID-3", "ä"); !strings.Contains(got, "set charset") {
		t.Errorf("two charsets were mixed: %q", got)
	}
	for code, body := range map[string]string{"8859/1": "\xfc", "UNICODE UTF-8": "ü", "8859/15": "\\XFC\\", "BIG-5": "\xa5\x7c"} {
		text := []byte("MSH|^~\\&" + strings.Repeat("|", 16) + code + "\rPID|" + body + "|next\r")
		in, _ := charset.Lookup(hl7.DeclaredCharset(text))
		m, err := hl7.Parse(text, in)
		if got := get(m, "PID-1") + get(m, "PID-2"); err != nil || (got != `"ü""next"` && got != `"四""next"`) {
			t.Errorf("%s: got %s, %v", code, got, err)
		}
	}
}

func TestEachOrderHasItsOwnResultsAndNotes(t *testing.T) {
	orders, _ := parse(t, result).Segments("OBR")
	var got []string
	for _, order := range orders {
		order := order.(map[string]any)
		observation := order["OBX"].([]any)[0].(map[string]any)
		got = append(got, fmt.Sprint(len(order["NTE"].([]any)), observation["path"], len(observation["NTE"].([]any))))
	}
	if want := "[1OBX[1]2 0OBX[2]0]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestATimeKeepsItsPrecisionAndZone(t *testing.T) {
	for text, want := range map[string]string{
		"2026": "2026", "202603": "2026-03", "20260304": "2026-03-04",
		"20260304130500": "2026-03-04T13:05:00", "20260304130500.25-0330": "2026-03-04T13:05:00.25-03:30",
	} {
		got, err := hl7.TimeToRFC3339(text, nil)
		back, _ := hl7.TimeFromRFC3339(got)
		if got != want || back != text {
			t.Errorf("%s gives %s and then %s: %v", text, got, back, err)
		}
	}
	chicago, _ := time.LoadLocation("America/Chicago")
	if got, _ := hl7.TimeToRFC3339("20260308023000^S", chicago); got != "2026-03-08T02:30:00-06:00" {
		t.Errorf("got %s", got)
	}
	berlin, _ := time.LoadLocation("Europe/Berlin")
	if got, _ := hl7.TimeToRFC3339("202607041305", berlin); got != "2026-07-04T13:05:00+02:00" {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"20260230", "2026030", "202603042500", "04.03.2026"} {
		if got, err := hl7.TimeToRFC3339(text, nil); err == nil {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestDifferencesNameTheirFields(t *testing.T) {
	after := strings.Replace(set(t, result, "PID-5.1", "Other"), "OBR|1\r", "OBR|1\rNTE|0||added\r", 1)
	var got []string
	for d := range hl7.Differences(parse(t, result), parse(t, after), false) {
		got = append(got, fmt.Sprint(d.Path, d.Old, d.New))
	}
	if want := `["[PID-5.1]SampleOther" "[NTE] {}NTE|0||added"]`; fmt.Sprintf("%q", got) != want {
		t.Errorf("got %q", got)
	}
}

func TestAComparisonTellsTextFromComponents(t *testing.T) {
	m := parse(t, `MSH|^~\&|ADT\S\A08 \T\ \E\S\E\`)
	if got := m.Visible(hl7.MustPath("MSH-3")); got != `ADT\S\A08 & \S\` {
		t.Errorf("got %s", got)
	}
}

// drawMessage returns a message with any delimiters, segment ends and stray characters.
func drawMessage(r *rapid.T) string {
	delimiters := rapid.SampledFrom([]string{`|^~\&`, `#$%*@`, `|^~\&#`}).Draw(r, "delimiters")
	end := rapid.SampledFrom([]string{"\r", "\n", "\r\n"}).Draw(r, "end")
	content := rapid.StringOfN(rapid.RuneFrom([]rune(delimiters+delimiters[:1]+`aF1 "ü`)), 0, 30, -1)
	text := "MSH" + delimiters + delimiters[:1] + "A" + end
	for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"PID", "OBX"}), 1, 4).Draw(r, "segments") {
		text += name + delimiters[:1] + content.Draw(r, "content") + end
	}
	return text
}

func TestAValueThatIsSetReadsBackAndMovesNoOther(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		text := drawMessage(r)
		index := rapid.IntRange(1, 3)
		field := index.Draw(r, "field")
		path := fmt.Sprintf("PID-%d[%d].%d.%d", field, index.Draw(r, "repeat"), index.Draw(r, "component"), index.Draw(r, "subcomponent"))
		value := rapid.StringOfN(rapid.RuneFrom([]rune("|^~\\&#$%*@\r\n\x0b\x1caFXü")), 1, 8, -1).Draw(r, "value")
		before := parse(t, text)
		if unchanged, _ := before.Edit().Bytes(); string(unchanged) != text {
			r.Fatalf("%q became %q", text, unchanged)
		}
		changed := set(t, text, path, value)
		after := parse(t, changed)
		if got := after.Text(hl7.MustPath(path)); got != value {
			r.Fatalf("%s of %q is %q, want %q", path, changed, got, value)
		}
		others := []string{"MSH", "OBX[*]", "PID[2]", fmt.Sprintf("PID-%d", field%3+1), "PID-4"}
		for _, other := range others {
			if get(before, other) != get(after, other) {
				r.Fatalf("setting %s in %q changed %s: %q", path, text, other, changed)
			}
		}
	})
}

func TestAMessageThatIsBuiltFromJSONReadsTheSame(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		first, err := parse(t, drawMessage(r)).JSON()
		if err != nil {
			r.Fatal(err)
		}
		built, err := hl7.Build(first)
		if err != nil {
			r.Fatal(err)
		}
		second := parse(t, string(built))
		counts := map[string]int{}
		for _, segment := range first {
			members := segment.(jsonvalue.Object)
			name := members[0].Value.(string)
			counts[name]++
			for _, member := range members[1:] {
				path := fmt.Sprintf("%s[%d]%s", name, counts[name], member.Name[3:])
				if got := second.Text(hl7.MustPath(path)); got != member.Value {
					r.Fatalf("%s of %q is %q, want %q", path, built, got, member.Value)
				}
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, text := range []string{result, "MSH|^~", "BHS|^~\\&\rMSH|^~\\&|\xff\nMSA|AE|1|\\X", "MSH€^~\\&€A\r\rPID€1"} {
		f.Add(text, "PID-3[2].1", "a|b\r")
	}
	f.Fuzz(func(t *testing.T, text, target, value string) {
		m, err := hl7.ParseText(text)
		if err != nil {
			return
		}
		if unchanged, _ := m.Edit().Bytes(); string(unchanged) != text {
			t.Fatalf("it became %q", unchanged)
		}
		m.Outline()
		m.Answer()
		if segments, err := m.Segments("*"); err == nil {
			if _, err := json.Marshal(segments); err != nil {
				t.Fatal(err)
			}
		}
		if m.Count("MSH") > 0 {
			ack := parse(t, string(m.Ack(hl7.ApplicationError, value, time.Now())))
			if answer, _ := ack.Answer(); answer.Code != hl7.ApplicationError || answer.ControlID != m.ControlID() {
				t.Fatalf("the ACK says %+v", answer)
			}
		}
		path, err := hl7.ParseTarget(target)
		e := m.Edit()
		if err != nil || e.Set(path, value) != nil {
			return
		}
		changed, _ := e.Bytes()
		for range hl7.Differences(m, parse(t, string(changed)), false) {
			continue
		}
	})
}
