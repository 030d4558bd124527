package archive

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// A line is an opening line, a message or a closing line.
type line struct {
	Version *float64 `json:"sluice_export"`
	End     bool     `json:"end"`

	ID         string           `json:"id"`
	Key        string           `json:"key"`
	TraceID    string           `json:"trace_id"`
	ReplacedBy string           `json:"replaced_by"`
	Ahead      bool             `json:"ahead"`
	Erased     bool             `json:"erased"`
	Masked     bool             `json:"masked"`
	Restricted bool             `json:"restricted"`
	Withheld   bool             `json:"withheld"`
	Metadata   map[string]value `json:"metadata"`
	Body       *string          `json:"body"`
	BodyBase64 *string          `json:"body_base64"`

	// An import ignores these, so any JSON is accepted for them.
	Channel, Queue, Messages, State, Attempts, Device, Reason, Fields, Size json.RawMessage

	MaskedMessages   json.RawMessage `json:"masked_messages"`
	WithheldMessages json.RawMessage `json:"withheld_messages"`
	ExportedAt       json.RawMessage `json:"exported_at"`
	ReceivedAt       json.RawMessage `json:"received_at"`
	TriedAt          json.RawMessage `json:"tried_at"`
	SourceID         json.RawMessage `json:"source_id"`
}

// parse reads a line strictly, since a misspelt key would otherwise lose its value.
func parse(text []byte) (*line, error) {
	switch {
	case bytes.HasPrefix(text, []byte("\x1f\x8b")) || bytes.HasPrefix(text, []byte("PK\x03\x04")):
		return nil, errors.New("this is a compressed file or a workbook; an import takes JSON Lines, unpacked")
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("these bytes are not text in UTF-8, or in UTF-16 with a byte order mark; save the file as UTF-8")
	case text[0] == '[':
		return nil, errors.New("this is a JSON array, and an import takes one object on each line; jq -c '.[]' makes those of it")
	case text[0] != '{' && bytes.ContainsAny(text, ",;\t"):
		return nil, errors.New("this looks like CSV, and an import takes JSON Lines; a CSV export has no bodies, so export as JSON Lines")
	case text[0] != '{':
		return nil, errors.New("this is not a JSON object, and an import takes one on each line")
	}
	l := new(line)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(l)
	switch {
	case l.Version != nil && *l.Version > Version:
		return nil, fmt.Errorf("the export is in version %v of the format, and this Sluice reads up to version %d", *l.Version, Version)
	case err != nil:
		return nil, explainJSONError(err)
	case decoder.InputOffset() < int64(len(text)):
		return nil, errors.New("the line goes on after its JSON object; each needs a line of its own, with no comma after it")
	case (l.Version != nil || l.End) && (l.Body != nil || l.BodyBase64 != nil):
		return nil, errors.New(`a message's line cannot have "sluice_export" or "end"`)
	}
	return l, nil
}

func explainJSONError(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.String: "a string",
			reflect.Bool:   "true or false",
			reflect.Map:    "an object",
			reflect.Struct: `{"type": …, "value": …}`,
		}
		key := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return fmt.Errorf("%q has a JSON %.20s where %s belongs", key, wrong.Value, cmp.Or(want[wrong.Type.Kind()], "a number"))
	}
	if key, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf(`the key %.66s is unknown; a message's content goes in "body", as a string`, key)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the line ends inside its JSON object, so the file is cut short or indented; jq -c . undoes indentation")
	}
	return fmt.Errorf("this is not valid JSON: %w", err)
}

func (l *line) record(maxBody devices.Size) (r *Record, err error) {
	r = &Record{Details: Details{ID: l.ID, Key: l.Key, TraceID: l.TraceID, ReplacedBy: l.ReplacedBy, Ahead: l.Ahead, Restricted: l.Restricted}}
	trace, err := hex.DecodeString(l.TraceID)
	if err != nil || (len(trace) != 0 && len(trace) != 16) {
		return nil, fmt.Errorf(`"trace_id" is 32 hex digits, not %.64q`, l.TraceID)
	}
	// An erased message that someone has given a body again is one to import.
	r.Erased = l.Erased && l.Body == nil && l.BodyBase64 == nil
	if r.IsSkipped() {
		return r, nil
	}
	if l.Withheld {
		return nil, errors.New("this message is restricted, so the export has no body for it; " +
			"have an administrator export it, or remove the line")
	}
	if l.Masked {
		return nil, errors.New(`an older Sluice's export put [redacted] for a secret in this message; ` +
			`replace that and take out "masked", or remove the line`)
	}
	r.Body, err = decodeEither("body", l.Body, "body_base64", l.BodyBase64)
	if err != nil {
		return nil, err
	}
	if devices.Size(len(r.Body)) > maxBody {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %s", devices.ErrTooLarge, len(r.Body), units.FormatSize(maxBody))
	}
	r.Meta = make(devices.Metadata, len(l.Metadata))
	for name, v := range l.Metadata {
		r.Meta[name], err = v.typed()
		if err != nil {
			return nil, fmt.Errorf("the metadata %.64q: %w", name, err)
		}
	}
	return r, nil
}

func (v value) typed() (devices.Value, error) {
	if !slices.Contains([]devices.Type{devices.TypeText, devices.TypeNumber, devices.TypeBinary, devices.TypeJSON}, v.Type) {
		return devices.Value{}, fmt.Errorf(`"type" is text, number, binary or json, not %.64q`, v.Type)
	}
	data, err := decodeEither("value", v.Value, "base64", v.Base64)
	return devices.Value{Type: v.Type, Label: v.Label, Data: string(data)}, err
}

// decodeEither returns the bytes that exactly one of two keys gives.
func decodeEither(textKey string, text *string, base64Key string, encoded *string) ([]byte, error) {
	switch {
	case (text == nil) == (encoded == nil):
		return nil, fmt.Errorf("it needs either %q or %q", textKey, base64Key)
	case text != nil:
		return []byte(*text), nil
	}
	data, err := base64.StdEncoding.DecodeString(*encoded)
	if err != nil {
		return nil, fmt.Errorf("%q cannot be read: %w", base64Key, err)
	}
	return data, nil
}
