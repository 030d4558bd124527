package formats

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"mime"
	"slices"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// startSize is how much of a body may hold its own declaration of a charset.
const startSize = 1024

// CharsetOf returns the charset of a body, given its start. A byte order mark decides first, then the
// stated charset, and then the body's own declaration. Otherwise the charset is UTF-8.
func CharsetOf(start []byte, stated string) (charset.Charset, error) {
	if marked, found := charset.OfMark(start); found {
		return marked, nil
	}
	name := stated
	if name == "" {
		name = Declared(start)
	}
	c, err := charset.Lookup(name)
	if err != nil {
		return c, fmt.Errorf("%w, as the setting charset", err)
	}
	return c, nil
}

// Decode returns a body as UTF-8, without a byte order mark. The result may share the body's memory.
func Decode(body []byte, stated string) ([]byte, error) {
	c, err := CharsetOf(body, stated)
	if err != nil {
		return nil, err
	}
	return c.Decode(body)
}

// Encode converts text to a whole body in a charset. It corrects the text's own declaration of its charset.
func Encode(text []byte, to charset.Charset) ([]byte, error) {
	for _, f := range all {
		if f.Declare != nil {
			text = f.Declare(text, to.String())
		}
	}
	encoded, err := to.Encode(text)
	return slices.Concat(to.Mark(), encoded), err
}

// Convert returns a body in another charset.
func Convert(body []byte, stated string, to charset.Charset) ([]byte, error) {
	from, err := CharsetOf(body, stated)
	if err != nil {
		return nil, err
	}
	text, err := from.Decode(body)
	if err != nil {
		return nil, fmt.Errorf("the body cannot be read: %w", err)
	}
	encoded, err := Encode(text, to)
	if err != nil && from.String() == to.String() {
		return body, nil // ISO-8859-1 is read with more characters than it can write
	}
	return encoded, err
}

// Declared returns the charset that a body names for itself, or "".
func Declared(start []byte) string {
	for _, f := range all {
		if f.Declared == nil {
			continue
		}
		if name := f.Declared(start[:min(len(start), startSize)]); name != "" {
			return name
		}
	}
	return ""
}

// NewInput returns the input for a body or a file.
func NewInput(content *io.SectionReader, stated string) (format.Input, error) {
	start, err := io.ReadAll(io.NewSectionReader(content, 0, startSize))
	if err != nil {
		return format.Input{}, err
	}
	c, err := CharsetOf(start, stated)
	_, isMarked := charset.OfMark(start)
	return format.Input{Bytes: content, Charset: c, IsMarked: isMarked}, err
}

// Section returns a body as the argument of [NewInput].
func Section(body []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))
}

// CharsetProblems checks a setting named charset, which may be empty.
func CharsetProblems(name string) []devices.Problem {
	if _, err := charset.Lookup(name); err != nil {
		return format.Problem(err.Error(), "charset")
	}
	return nil
}

// CharsetOfContentType returns the charset that an HTTP Content-Type names, or "".
func CharsetOfContentType(contentType string) string {
	_, parameters, _ := mime.ParseMediaType(contentType)
	return parameters["charset"]
}

// SetCharset records the charset in which a message's body was sent, as a protocol states it.
// Where that does not change the text it adds no metadata, so most messages get none.
func SetCharset(m *devices.Message, name string) {
	if name == "" {
		return
	}
	stated, err := charset.Lookup(name)
	if err == nil && !changesText(m.Body(), stated) {
		return
	}
	if err == nil {
		name = stated.String()
	}
	m.SetMeta(devices.CharsetEntry, devices.Text(name)) // for an unknown name, reading the body gives an error
}

// changesText reports whether a body reads differently in a stated charset than by itself.
func changesText(body []byte, stated charset.Charset) bool {
	if _, isMarked := charset.OfMark(body); isMarked {
		return false
	}
	own, err := CharsetOf(body, "")
	switch {
	case err != nil:
		return true
	case own.String() == stated.String():
		return false
	case stated.IsUTF8() && !utf8.Valid(body):
		// Many HTTP clients label everything as UTF-8. Where that cannot be true, the body's own declaration applies.
		return false
	}
	ownText, ownErr := own.Decode(body)
	statedText, statedErr := stated.Decode(body)
	return ownErr != nil || statedErr != nil || !bytes.Equal(ownText, statedText)
}

// SetText replaces a message's body with text in UTF-8, whatever charset the text declares.
func SetText(m *devices.Message, text []byte) {
	m.SetBody(text)
	SetCharset(m, "UTF-8")
}

// TextOrBytes returns a body's text, or the body itself if it is not text in its charset.
func TextOrBytes(body []byte, stated string) []byte {
	if text, err := Decode(body, stated); err == nil {
		return text
	}
	return body
}

// WithoutCharset returns a copy of metadata for a new body, with room for more entries.
func WithoutCharset(meta devices.Metadata, more int) devices.Metadata {
	copied := make(devices.Metadata, len(meta)+more)
	maps.Copy(copied, meta)
	delete(copied, devices.CharsetEntry)
	return copied
}

// The keys of a message's views. Each has all that its result depends on, besides the body.
type (
	textKey     string
	documentKey struct {
		format  *format.Format
		charset string
		depth   int
	}
)

// A view is a result with its size, for [devices.Message.Footprint].
type view struct {
	value any
	size  devices.Size
}

func (v view) Footprint() devices.Size { return v.size }

// Text returns a message's body as UTF-8, and decodes it only once. The caller must not change the result.
func Text(m *devices.Message) ([]byte, error) {
	cached, err := m.View(textKey(m.Charset()), func(body []byte) (any, error) {
		text, err := Decode(body, m.Charset())
		sharesBody := len(text) == 0 || &text[len(text)-1] == &body[len(body)-1]
		if sharesBody {
			return view{text, 0}, err
		}
		return view{text, devices.Size(len(text))}, err
	})
	return cached.(view).value.([]byte), err
}

// Document returns a message's body as a format parses it, and parses it only once.
func Document(f *format.Format, m *devices.Message, depth int) (any, error) {
	if f.ParseBytes != nil {
		depth = 0
	}
	cached, err := m.View(documentKey{f, m.Charset(), depth}, func(body []byte) (any, error) {
		document, err := parse(f, m, depth)
		return view{document, f.ParsedSize(body)}, err
	})
	return cached.(view).value, err
}

func parse(f *format.Format, m *devices.Message, depth int) (any, error) {
	if f.ParseBytes != nil {
		in, err := CharsetOf(m.Body(), m.Charset())
		if err != nil {
			return nil, err
		}
		return f.ParseBytes(m.Body(), in)
	}
	text, err := Text(m)
	if err != nil {
		return nil, err
	}
	return f.Parse(text, depth)
}

// CallOn calls the function on a message's body.
func (f Function) CallOn(ctx context.Context, m *devices.Message, argument string, depth int, namespaces map[string]string) (any, error) {
	document, err := Document(f.Format, m, depth)
	if err != nil {
		return nil, fmt.Errorf("%s needs a body of %s: %w", f.Name, f.Format.Title, err)
	}
	return f.Call(ctx, document, argument, namespaces)
}

// JSONSyntaxError returns an error with the position of the mistake, for a body that
// begins like an array or an object but is not valid JSON. Otherwise it returns nil.
func JSONSyntaxError(m *devices.Message) error {
	text, err := Text(m)
	if err != nil || !jsonvalue.StartsLikeJSON(text) {
		return nil //nolint:nilerr // the caller has reported the bytes that are not text
	}
	return jsonvalue.SyntaxError(text)
}

// MisdeclaredAs returns the charset that a body declares for itself, if it is stated to be in another one. Otherwise it
// returns "". That is so after a device has edited such a text. Receivers trust the declaration, so senders convert to it.
func MisdeclaredAs(body []byte, stated string) string {
	declared := Declared(body)
	if declared == "" {
		return ""
	}
	actual, err := CharsetOf(body, stated)
	if c, _ := charset.Lookup(declared); err != nil || c.ReadsLike(actual) {
		return ""
	}
	return declared
}

// KeepCharset gives a new body the charset that was stated for the one that it comes from, which may be "".
// Unlike [SetCharset] it does so for plain ASCII too, so that text which is added later gets the same charset.
func KeepCharset(m *devices.Message, stated string) {
	if c, err := charset.Lookup(stated); err == nil && c.IsUTF8() {
		SetCharset(m, stated)
	} else {
		m.SetMeta(devices.CharsetEntry, devices.Text(stated))
	}
}
