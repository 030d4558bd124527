package record

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
)

// typedValue is the stored form of any value but plain text, which is stored as a string.
type typedValue struct {
	Type  devices.Type `json:"type"`
	Label string       `json:"label,omitempty"`
	Text  string       `json:"text,omitempty"`
	Bytes []byte       `json:"bytes,omitempty"`
}

// EncodeMeta writes metadata as a JSON object that keeps each value's exact bytes.
func EncodeMeta(meta devices.Metadata) string {
	if len(meta) == 0 {
		return "{}"
	}
	object := make(map[string]any, len(meta))
	for name, v := range meta {
		switch {
		case v.Type == devices.TypeBinary || !utf8.ValidString(v.Data):
			object[name] = typedValue{Type: v.Type, Label: v.Label, Bytes: []byte(v.Data)}
		case v.Type == devices.TypeText && v.Label == "":
			object[name] = v.Data
		default:
			object[name] = typedValue{Type: v.Type, Label: v.Label, Text: v.Data}
		}
	}
	var out strings.Builder
	_ = newEncoder(&out).Encode(object) // strings and bytes always encode
	return strings.TrimSuffix(out.String(), "\n")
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
