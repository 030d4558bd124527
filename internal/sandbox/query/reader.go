package query

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/plaintext"
)

const whitespace = " \t\r\n"

// The keys of a message's views. The JSON and XML keys are the depth limit,
// because the result of parsing depends on it.
type (
	jsonView int
	xmlView  int
	textView struct{}
)

// A reader turns the parts of a message into jq values.
type reader struct {
	depth int
	// jsonKey is boxed once, which saves an allocation for each evaluation.
	jsonKey any
}

func newReader(depth int) *reader { return &reader{depth, jsonView(depth)} }

// A document is a body that is parsed when it is first needed.
type document struct {
	parsed bool
	value  any
	err    error
	// size estimates the memory of value.
	size devices.Size
}

// Footprint implements the method that [devices.Message.Footprint] asks for.
func (d *document) Footprint() devices.Size {
	if d.parsed {
		return d.size
	}
	return 0
}

func (r *reader) document(m *devices.Message) *document {
	view, _ := m.View(r.jsonKey, func(body []byte) (any, error) { return &document{size: parsedSize(body)}, nil })
	return view.(*document)
}

// unparsedSize is the memory that [reader.input] will allocate for a message. It is 0 once the body is parsed.
func (r *reader) unparsedSize(m *devices.Message) devices.Size {
	d := r.document(m)
	return d.size - d.Footprint()
}

// input returns the parsed body if it is JSON, and otherwise the body as a string. For JSON
// with invalid bytes it returns both an error and a value, in which those bytes are U+FFFD.
func (r *reader) input(m *devices.Message) (any, error) {
	if isEmptyReply(m) {
		return nil, nil
	}
	d := r.document(m)
	if !d.parsed {
		d.value, d.err = r.parse(m.Body())
		d.parsed = true
	}
	return d.value, d.err
}

func (r *reader) parse(body []byte) (any, error) {
	text := plaintext.DecodeBOM(body)
	value, err := parseJSON(text, r.depth)
	switch {
	case err == nil:
		if err := plaintext.Check(body, text); err != nil {
			return value, permanent("the body's JSON cannot be read: %w", err)
		}
		return value, nil
	case errors.Is(err, errTooDeep):
		return nil, permanent("the body's JSON is nested deeper than the limit of %d", r.depth)
	}
	return plaintext.String(body), nil
}

func isMessageVariable(name string) bool {
	switch name {
	case "$body", "$meta", "$key", "$id", "$attempt", "$idempotency_key":
		return true
	}
	return false
}

// variable returns the value of a message variable or a reply variable.
func (r *reader) variable(name string, m *devices.Message) any {
	switch name {
	case "$body":
		text, _ := m.View(textView{}, func(body []byte) (any, error) { return string(body), nil })
		return text
	case "$meta":
		meta := make(map[string]any, len(m.Meta))
		for key, entry := range m.Meta {
			if !strings.HasPrefix(key, replyEntry) {
				meta[key] = r.metaValue(entry)
			}
		}
		return meta
	case statusVariable, headersVariable:
		return r.metaValue(m.Meta[replyEntry+name])
	case "$key":
		return m.Key
	case "$id":
		return m.ID
	case "$idempotency_key":
		return m.IdempotencyKey
	}
	return m.Attempt
}

// metaValue falls back to text for an entry that is not what its type says, so
// that one odd entry does not fail programs that never look at it.
func (r *reader) metaValue(entry devices.Value) any {
	switch entry.Type {
	case devices.TypeBinary:
		return base64.StdEncoding.EncodeToString([]byte(entry.Data))
	case devices.TypeNumber:
		if number, ok := jsonNumber(entry.Data); ok {
			return number
		}
	case devices.TypeJSON:
		if value, err := parseJSON([]byte(entry.Data), r.depth); err == nil {
			return value
		}
	}
	return entry.Data
}

// jsonNumber converts a number that sources accept and JSON does not, such as +5, 007 or .5, to valid JSON.
func jsonNumber(digits string) (json.Number, bool) {
	mantissa, exponent := digits, ""
	if i := strings.IndexAny(digits, "eE"); i >= 0 {
		mantissa, exponent = digits[:i], digits[i:]
	}
	if !strings.ContainsAny(mantissa, "0123456789") {
		return "", false
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	sign := ""
	if strings.HasPrefix(whole, "-") {
		sign = "-"
	}
	if sign != "" || strings.HasPrefix(whole, "+") {
		whole = whole[1:]
	}
	whole = strings.TrimLeft(whole, "0")
	if whole == "" {
		whole = "0"
	}
	if fraction != "" {
		fraction = "." + fraction
	}
	number := sign + whole + fraction + exponent
	return json.Number(number), strings.Trim(number, "0123456789+-.eE") == "" && json.Valid([]byte(number))
}

var (
	errTooDeep  = errors.New("nested too deeply")
	errTrailing = errors.New("text follows the JSON value")
)

// parseJSON keeps numbers as their digits.
func parseJSON(text []byte, depth int) (any, error) {
	// Cut the text at the bracket that exceeds the limit. JSON then fails with an unexpected
	// end, while other text with many brackets fails earlier with a syntax error.
	end := firstTooDeep(text, depth)
	if end >= 0 {
		text = text[:end]
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	switch {
	case end >= 0 && errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errTooDeep
	case err != nil:
		return nil, err
	case end >= 0 || len(bytes.TrimLeft(text[decoder.InputOffset():], whitespace)) > 0:
		return nil, errTrailing
	}
	return value, nil
}

// firstTooDeep returns the offset of the first bracket that nests deeper than limit, or -1.
func firstTooDeep(text []byte, limit int) int {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= limit {
		return -1
	}
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			depth++
			if depth > limit {
				return i
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return -1
}
