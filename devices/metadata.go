package devices

// Metadata is a message's named, typed values. Once a message has been
// emitted its map is never written to: see [Message.SetMeta].
type Metadata map[string]Value

// A Type says how to read a [Value].
type Type string

// The types of metadata.
const (
	TypeText   Type = "text"
	TypeNumber Type = "number"
	TypeBinary Type = "binary"
	TypeJSON   Type = "json"
)

// A Value is one entry of metadata.
type Value struct {
	Type Type
	// Label is a subtype from the origin, such as "png" in SQS's "Binary.png".
	Label string
	// Data holds the exact bytes. A number is kept as its digits.
	Data string
}

// Text returns a text value.
func Text(s string) Value { return Value{Type: TypeText, Data: s} }

// Number returns a number that is written as digits, such as "-12.5".
func Number(digits string) Value { return Value{Type: TypeNumber, Data: digits} }

// Binary returns a value of arbitrary bytes.
func Binary(b []byte) Value { return Value{Type: TypeBinary, Data: string(b)} }

// JSON returns a boolean, array or object, given as JSON text.
func JSON(text string) Value { return Value{Type: TypeJSON, Data: text} }
