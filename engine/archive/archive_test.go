package archive

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func writeAll(w Writer, records ...*Record) (err error) {
	for _, r := range records {
		err = errors.Join(err, w.Write(r))
	}
	return errors.Join(err, w.Finish())
}

func readAll(in io.Reader) (records []*Record, err error) {
	for file := NewReader(in, devices.KB); ; {
		r, err := file.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, fmt.Errorf("line %d: %w", file.Line(), err)
		}
		records = append(records, r)
	}
}

func TestAnyMessageComesBackExactlyAndNoCutFileIsWhole(t *testing.T) {
	data := rapid.OneOf(rapid.StringN(0, 50, -1), rapid.StringOfN(rapid.RuneFrom([]rune("a\"\\\r\n\t\u2028\uFEFF")), 0, 50, -1),
		rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 50), func(b []byte) string { return string(b) }))
	types := rapid.SampledFrom([]devices.Type{devices.TypeText, devices.TypeNumber, devices.TypeBinary, devices.TypeJSON})
	values := rapid.Custom(func(t *rapid.T) devices.Value {
		return devices.Value{Type: types.Draw(t, "type"), Label: rapid.String().Draw(t, "label"), Data: data.Draw(t, "data")}
	})
	proptest.Check(t, func(t *rapid.T) {
		want := &Record{
			Details: Details{Key: rapid.String().Draw(t, "key"), Ahead: rapid.Bool().Draw(t, "ahead")},
			Meta:    rapid.MapOf(rapid.String(), values).Draw(t, "meta"), Body: []byte(data.Draw(t, "body")),
		}
		var file bytes.Buffer
		if err := writeAll(NewLines(&file, "c", "q", time.Now()), want, &Record{Details: Details{Erased: true}}); err != nil {
			t.Fatal(err)
		}
		got, err := readAll(bytes.NewReader(file.Bytes()))
		if err != nil || len(got) != 2 || !bytes.Equal(got[0].Body, want.Body) || !maps.Equal(got[0].Meta, want.Meta) ||
			got[0].Key != want.Key || got[0].Ahead != want.Ahead || got[0].Erased || !got[1].Erased {
			t.Fatalf("%s is read as %+v, %v", &file, got, err)
		}
		cut := file.Bytes()[:rapid.IntRange(0, file.Len()-2).Draw(t, "cut")]
		if _, err := readAll(bytes.NewReader(cut)); err == nil {
			t.Fatalf("%s passes for whole", cut)
		}
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `{"sluice_export":1}` + "\n" + `{"body":"Zoë\r\n"}` + "\n" + `{"body":""}` + "\n" + `{"end":true}` + "\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, file := range []string{
		clean, crlf, little, big, "\uFEFF" + clean, "\uFEFF\uFEFF" + clean, strings.TrimSpace(clean), strings.ReplaceAll(clean, "\n", "\r"),
		"\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"), strings.ReplaceAll(clean, "body", "Body"),
		strings.NewReplacer(":1}", ":1.0}", `{"body"`, `{"size":"5","tried_at":"2026-01-31 09:00","body"`).Replace(clean),
	} {
		got, err := readAll(iotest.OneByteReader(strings.NewReader(file)))
		if err != nil || len(got) != 2 || string(got[0].Body) != "Zoë\r\n" || len(got[1].Body) != 0 {
			t.Errorf("%q is read as %+v, %v", file, got, err)
		}
	}
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"id,state":                     "looks like CSV",
		`[{"body":"a"}]`:               "JSON array",
		"{\n":                          "cut short or indented",
		"hello":                        "not a JSON object",
		"\x1f\x8b\x08":                 "compressed",
		"{\"body\":\"Zo\xeb\"}":        "not text in UTF-8",
		`{"body":"a"},`:                "goes on after",
		`{body}`:                       "not valid JSON",
		`{"order_id":1}`:               `"order_id" is unknown`,
		`{"body":{"a":1}}`:             `"body" has a JSON object where a string belongs`,
		`{"key":"k"}`:                  `either "body" or "body_base64"`,
		`{"body":"","body_base64":""}`: `either "body" or "body_base64"`,
		`{"body_base64":"?"}`:          `"body_base64" cannot be read`,
		`{"body":"","trace_id":"ab"}`:  "32 hex digits",
		`{"body":"a","end":true}`:      "cannot have",
		`{"sluice_export":2,"new":1}`:  "version 2",
		`{"sluice_export":1}`:          "breaks off",

		`{"body":"","metadata":{"a":{"type":"date","value":""}}}`: `the metadata "a": "type" is`,
		`{"body":"` + strings.Repeat("x", 1025) + `"}`:            "1025 bytes, and the limit is 1KB",
		strings.Repeat("x", 9<<20):                                "the line is over",
	} {
		got, err := readAll(strings.NewReader("{\"body\":\"a\"}\r\n\r\n" + text))
		if len(got) != 1 || err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %d messages and %v, want %q", text, len(got), err, want)
		}
	}
}

func TestALargeBodyIsWrittenWithoutGrowing(t *testing.T) {
	for _, unit := range []string{`"`, "\x00"} {
		r := &Record{Body: bytes.Repeat([]byte(unit), 4<<20)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := writeAll(NewLines(io.Discard, "c", "q", time.Now()), r)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err != nil || used > 5<<20 {
			t.Errorf("4 MB of %q took %d bytes: %v", unit, used, err)
		}
	}
}

func TestCSVIsSafeInASpreadsheet(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-A1": "'-A1", "@A1": "'@A1", " =A1": "' =A1", "\t=A1": "\t'=A1", "a;=A1": "a;'=A1", "＝A1": "'＝A1",
		"123456789012": "'123456789012", "007": "'007", "12e345": "'12e345", "-12345678901234567": "'-12345678901234567",
		"-12.5": "-12.5", "42": "42", "A-1": "A-1", "Zoë, \"x\"\ny": "Zoë, \"x\"\ny", "": "",
	} {
		var file bytes.Buffer
		err := writeAll(NewCSV(&file, []string{"f"}), &Record{Details: Details{Key: text, Fields: map[string]string{"f": text}}})
		content, marked := strings.CutPrefix(file.String(), "\uFEFF")
		rows, unreadable := csv.NewReader(strings.NewReader(content)).ReadAll()
		if errors.Join(err, unreadable) != nil || !marked || rows[0][11] != "field.f" || rows[1][4] != want || rows[1][11] != want {
			t.Errorf("%q gives %q, want %q in it", text, &file, want)
		}
	}
}
