package query

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

const whitespace = jsonvalue.Space

// The keys of a message's views. Each has all that its result depends on, besides the body.
type (
	jsonView struct {
		depth   int
		charset string
	}
	bytesView struct{}
	textView  string
)

// A reader turns the parts of a message into jq values.
type reader struct {
	depth int
	// jsonKey is the key for a body without a stated charset. It is boxed once, which saves an allocation for each evaluation.
	jsonKey any
}

func newReader(depth int) *reader { return &reader{depth, jsonView{depth: depth}} }

// A document is a body that is parsed when it is first needed.
type document struct {
	parsed bool
	value  any
	err    error
	// indexed is set once members has been computed. That is nil if the body is not a JSON object, or is parsed.
	indexed bool
	members map[string]*member
	// size estimates the memory of value, and so also the most that members can take.
	size devices.Size
}

// Footprint implements the method that [devices.Message.Footprint] asks for.
func (d *document) Footprint() devices.Size {
	if d.parsed || d.indexed {
		return d.size
	}
	return 0
}

func (r *reader) document(m *devices.Message) *document {
	key := r.jsonKey
	if charset := m.Charset(); charset != "" {
		key = jsonView{r.depth, charset}
	}
	view, _ := m.View(key, func(body []byte) (any, error) { return &document{size: jsonvalue.ParsedSize(body)}, nil })
	return view.(*document)
}

// unparsedSize is the memory that [reader.input] will allocate for a message. It is 0 once the body has been read.
func (r *reader) unparsedSize(m *devices.Message) devices.Size {
	d := r.document(m)
	return d.size - d.Footprint()
}

// input returns the parsed body if it is JSON, and otherwise its text. For JSON
// with invalid bytes it returns both an error and a value, in which those bytes are U+FFFD.
func (r *reader) input(m *devices.Message) (any, error) {
	if isEmptyReply(m) {
		return nil, nil
	}
	d := r.document(m)
	if !d.parsed {
		d.value, d.err = r.parse(m)
		d.parsed = true
		d.members = nil
	}
	return d.value, d.err
}

func (r *reader) parse(m *devices.Message) (any, error) {
	text, err := formats.Decode(m.Body(), m.Charset())
	if err != nil {
		var value any
		if m.Charset() == "" {
			value, _ = jsonvalue.ParseWithin(m.Body(), r.depth)
		}
		return value, unreadable(err)
	}
	value, err := jsonvalue.ParseWithin(text, r.depth)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, jsonvalue.ErrTooDeep):
		return nil, permanent("the body's JSON is nested deeper than the limit of %d", r.depth)
	}
	return string(text), nil
}

func unreadable(err error) error {
	return permanent("the body cannot be read: %w. For binary data, use $body", err)
}

func isBodyVariable(name string) bool { return name == "$body" || name == "$text" }

func isMessageVariable(name string) bool {
	switch name {
	case "$body", "$text", "$meta", "$key", "$id", "$attempt", "$idempotency_key":
		return true
	}
	return false
}

// variable returns the value of a message variable or a reply variable.
func (r *reader) variable(name string, m *devices.Message) (any, error) {
	switch name {
	case "$body":
		return m.View(bytesView{}, func(body []byte) (any, error) { return string(body), nil })
	case "$text":
		return m.View(textView(m.Charset()), func(body []byte) (any, error) {
			text, err := formats.Decode(body, m.Charset())
			if err != nil {
				return nil, unreadable(err)
			}
			return string(text), nil
		})
	case "$meta":
		meta := make(map[string]any, len(m.Meta))
		for key, entry := range m.Meta {
			if !strings.HasPrefix(key, replyEntry) {
				meta[key] = r.metaValue(entry)
			}
		}
		return meta, nil
	case statusVariable, headersVariable, CursorVariable:
		return r.metaValue(m.Meta[replyEntry+name]), nil
	case "$key":
		return m.Key, nil
	case "$id":
		return m.ID, nil
	case "$idempotency_key":
		return m.IdempotencyKey, nil
	}
	return m.Attempt, nil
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
		if value, err := jsonvalue.ParseWithin([]byte(entry.Data), r.depth); err == nil {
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
