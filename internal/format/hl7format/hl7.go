// Package hl7format is the HL7 v2 format. Package hl7 has its messages.
package hl7format

import (
	"bytes"
	"context"
	"io"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// Format returns the HL7 format.
func Format() *format.Format {
	return &format.Format{
		Name: "hl7", Title: "HL7", Part: "HL7 message", NoParts: "there is no HL7 message",
		Declared: hl7.DeclaredCharset, Declare: hl7.DeclareCharset,
		Print: printMessage, Outline: outline, MediaType: mediaType, Changes: changes,
		ParseBytes: func(body []byte, in charset.Charset) (any, error) { return hl7.Parse(body, in) },
		ParsedSize: parsedSize, ReadSize: readSize, Functions: functions(), Filters: filters(),
		IsTemplate: isTemplate, Escapes: escapes,
		Split: split, SplitsBytes: true, Read: read, Write: write,
	}
}

// parse returns nil for text that is not HL7, and copies no such text.
func parse[T string | []byte](text T) *hl7.Message {
	const enough = 200
	if _, err := hl7.ParseText(string(text[:min(len(text), enough)])); err != nil {
		return nil
	}
	m, err := hl7.ParseText(string(text))
	if err != nil {
		return nil
	}
	return m
}

func printMessage(text string, _ bool) []format.Span {
	if m := parse(text); m != nil {
		return m.Print()
	}
	return nil
}

func outline(text string) []format.Section {
	if m := parse(text); m != nil {
		return m.Outline()
	}
	return nil
}

func mediaType(text []byte) string {
	if _, err := hl7.ParseHeader(text, charset.Charset{}); err != nil {
		return ""
	}
	return "x-application/hl7-v2+er7"
}

func changes(before, after []byte, afterCut bool) (iter.Seq[jsonvalue.Difference], bool) {
	beforeMessage := parse(before)
	afterMessage := parse(after)
	return hl7.Differences(beforeMessage, afterMessage, afterCut), beforeMessage != nil && afterMessage != nil
}

func parsedSize(body []byte) devices.Size {
	const perSegment = 200
	return devices.Size(len(body) + perSegment*(bytes.Count(body, []byte("\r"))+bytes.Count(body, []byte("\n"))))
}

// readSize is that of the JSON form, which has a path for each component.
func readSize(body []byte) devices.Size {
	const perValue = 100
	values := 0
	for _, delimiter := range []byte("|^~&\r\n") {
		values += bytes.Count(body, []byte{delimiter})
	}
	return devices.Size(len(body) + perValue*values)
}

func read(_ context.Context, in format.Input, _ format.Options) (any, error) {
	body, err := io.ReadAll(io.NewSectionReader(in.Bytes, 0, in.Bytes.Size()))
	if err != nil {
		return nil, err
	}
	m, err := hl7.Parse(body, in.Charset)
	if err != nil {
		return nil, err
	}
	return m.JSON()
}

func write(value any, _ format.Options) ([]byte, error) { return hl7.Build(value) }

func isTemplate(literals []string) bool { return parse(literals[0]) != nil }

// escapes uses the delimiters that the template itself declares, or else the usual ones.
func escapes(t format.Template) []format.Escape {
	m := parse(t.Literals[0])
	if m == nil {
		m = parse(`MSH|^~\&`)
	}
	all := make([]format.Escape, len(t.Placeholders))
	for i := range all {
		all[i] = func(value devices.Value) (string, error) {
			if t.Placeholders[i].Last != "hl7_field" || value.Type != devices.TypeJSON {
				return m.Escape(value.Data)
			}
			parts, _ := jsonvalue.Parse([]byte(value.Data))
			return m.Field(parts)
		}
	}
	return all
}
