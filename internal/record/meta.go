package record

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// typedValue is the stored form of any value but plain text, which is stored as a string.
type typedValue struct {
	Type  devices.Type `json:"type"`
	Label string       `json:"label,omitempty"`
	Text  string       `json:"text,omitempty"`
	Bytes []byte       `json:"bytes,omitempty"`
}

// EncodeMeta writes metadata as a JSON object that keeps each value's exact bytes.
// It avoids reflection, because each row of a large file has metadata of its own.
func EncodeMeta(meta devices.Metadata) string {
	if len(meta) == 0 {
		return "{}"
	}
	names := slices.AppendSeq(make([]string, 0, len(meta)), maps.Keys(meta))
	slices.Sort(names)
	out := make([]byte, 0, 512)
	separator := byte('{')
	for _, name := range names {
		out = append(out, separator)
		separator = ','
		out = appendName(out, name)
		out = append(out, ':')
		out = appendValue(out, meta[name])
	}
	return string(append(out, '}'))
}

func appendName(out []byte, name string) []byte {
	return jsonvalue.AppendString(out, strings.ToValidUTF8(name, "\uFFFD"))
}

// appendValue writes a string or a [typedValue].
func appendValue(out []byte, v devices.Value) []byte {
	isText := v.Type != devices.TypeBinary && utf8.ValidString(v.Data)
	if isText && v.Type == devices.TypeText && v.Label == "" {
		return jsonvalue.AppendString(out, v.Data)
	}
	out = append(out, `{"type":`...)
	out = appendName(out, string(v.Type))
	if v.Label != "" {
		out = append(out, `,"label":`...)
		out = appendName(out, v.Label)
	}
	switch {
	case v.Data == "":
	case isText:
		out = append(out, `,"text":`...)
		out = jsonvalue.AppendString(out, v.Data)
	default:
		out = append(out, `,"bytes":"`...)
		out = base64.StdEncoding.AppendEncode(out, []byte(v.Data))
		out = append(out, '"')
	}
	return append(out, '}')
}

// DecodeMeta reads what [EncodeMeta] wrote. Anything else, which only an edit
// of the database can produce, comes back whole as the entry "unreadable".
func DecodeMeta(encoded string) devices.Metadata {
	if encoded == "{}" {
		return nil
	}
	var object map[string]typedValue
	if err := json.Unmarshal([]byte(encoded), &object); err != nil {
		return devices.Metadata{"unreadable": devices.Text(encoded)}
	}
	meta := make(devices.Metadata, len(object))
	for name, v := range object {
		meta[name] = devices.Value{Type: v.Type, Label: v.Label, Data: v.Text + string(v.Bytes)}
	}
	return meta
}

func (v *typedValue) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		v.Type = devices.TypeText
		return json.Unmarshal(data, &v.Text)
	}
	type plain typedValue
	return json.Unmarshal(data, (*plain)(v))
}
