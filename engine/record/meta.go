package record

import (
	"encoding/json"
	"slices"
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
	if encoded, ok := encodePlainMeta(meta); ok {
		return encoded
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
	encoded, _ := json.Marshal(object) // strings and bytes always encode
	return string(encoded)
}

// encodePlainMeta spares reflection for what most sources give: texts and numbers that need no escape.
func encodePlainMeta(meta devices.Metadata) (string, bool) {
	names := make([]string, 0, 16)
	for name, v := range meta {
		if v.Type != devices.TypeText && v.Type != devices.TypeNumber || v.Label != "" || !isPlain(name) || !isPlain(v.Data) {
			return "", false
		}
		names = append(names, name)
	}
	slices.Sort(names)
	out := make([]byte, 0, 512)
	for _, name := range names {
		out = append(append(append(out, `,"`...), name...), `":`...)
		if v := meta[name]; v.Type == devices.TypeText {
			out = append(append(append(out, '"'), v.Data...), '"')
		} else {
			out = append(appendText(appendText(out, `{"type":"`, string(v.Type)), `,"text":"`, v.Data), '}')
		}
	}
	out[0] = '{'
	return string(append(out, '}')), true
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
