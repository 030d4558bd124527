package javascript

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// read converts JSON to a value. verbatim says that [codec.write] would give the same
// text again, except for its white space and the escapes in its strings.
func (c *codec) read(text []byte) (value goja.Value, verbatim bool, err error) {
	b := &builder{codec: c, verbatim: true}
	root, err := jsonvalue.Build(text, c.maxDepth, b)
	if err != nil {
		return nil, false, err
	}
	_, isContainer := root.(*goja.Object)
	// An array inherits a toJSON that the script has given to all arrays, or to all objects.
	return valueOf(root), b.verbatim && isContainer && c.vm.NewArray().Get("toJSON") == nil, nil
}

// respell returns what [codec.write] gives for the value of a text that was read verbatim.
func (c *codec) respell(text []byte) string {
	return jsonvalue.Respell(text, func(content string) string {
		return must(c.stringify(nil, c.vm.ToValue(content))).String()
	})
}

// syntaxError returns the cause for which text is not one JSON value.
func syntaxError(text []byte) error {
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	switch {
	case err == nil:
		return errors.New("text follows the JSON value")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON ends too soon")
	}
	return err
}

// A decimal is a number whose digits are to be kept, once its slot is known.
type decimal struct {
	value  goja.Value
	digits json.Number
}

// A builder is the [jsonvalue.Builder] for one text. Each of its results is a [goja.Value] or a [decimal].
type builder struct {
	*codec
	verbatim bool
}

func (b *builder) Null() any { return goja.Null() }

func (b *builder) Bool(value bool) any { return b.vm.ToValue(value) }

func (b *builder) String(text []byte) any { return b.vm.ToValue(string(text)) }

func (b *builder) Number(digits []byte) any {
	whole := !bytes.ContainsAny(digits, ".eE")
	f, _ := strconv.ParseFloat(string(digits), 64) // out of range it is infinite
	if math.Abs(f) > maxSafe {
		b.verbatim = false // the script may have changed how a BigInt is written
		if value := b.beyondFloat(string(digits), whole, f); value != nil {
			return value
		}
		b.exact[f] = true
	}
	if !whole {
		return decimal{b.vm.ToValue(f), json.Number(digits)}
	}
	if string(digits) == "-0" {
		b.verbatim = false // it is written as 0
	}
	return b.vm.ToValue(f)
}

// beyondFloat returns the value for a large number, or nil if f represents it.
func (b *builder) beyondFloat(digits string, whole bool, f float64) goja.Value {
	b.checkContext()
	switch {
	case whole && len(digits) <= maxDigits:
		integer, _ := new(big.Int).SetString(digits, 10)
		return b.vm.ToValue(integer)
	case significantDigits(digits) != significantDigits(strconv.FormatFloat(f, 'e', -1, 64)):
		return b.rawNumber(digits)
	}
	return nil
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

func (b *builder) Array(elements []any) any {
	b.checkContext()
	var digits []json.Number
	for i, element := range elements {
		number, isDecimal := element.(decimal)
		if !isDecimal {
			continue
		}
		if digits == nil {
			digits = make([]json.Number, len(elements))
		}
		digits[i] = number.digits
		elements[i] = number.value
	}
	array := b.vm.NewArray(elements...)
	for i, text := range digits {
		if text != "" {
			b.checkContext()
			b.digits[slot{array, strconv.Itoa(i)}] = text
		}
	}
	return array
}

func (b *builder) Object(names []string, values []any) any {
	b.checkContext()
	object := b.vm.NewObject()
	for i, name := range names {
		if number, isDecimal := values[i].(decimal); isDecimal {
			b.digits[slot{object, name}] = number.digits
		}
		define(object, name, valueOf(values[i]))
	}
	b.verbatim = b.verbatim && keepsOrder(object, names)
	return object
}

// valueOf returns the JavaScript value of a builder's result.
func valueOf(built any) goja.Value {
	if number, isDecimal := built.(decimal); isDecimal {
		return number.value
	}
	return built.(goja.Value)
}

// keepsOrder reports whether it is certain that an object has all of these names, in this order.
// JavaScript keeps only one of a repeated name, and puts integers first.
func keepsOrder(object *goja.Object, names []string) bool {
	const fewNames = 16
	if len(names) > fewNames {
		return slices.Equal(object.Keys(), names)
	}
	for i, name := range names {
		startsWithDigit := name != "" && name[0] >= '0' && name[0] <= '9'
		if startsWithDigit || slices.Contains(names[:i], name) {
			return false
		}
	}
	return true
}
