package jsonvalue

import "errors"

// ErrSyntax is the error for text that is not exactly one JSON value. [SyntaxError] finds the cause.
var ErrSyntax = errors.New("the text is not valid JSON")

// A Builder makes values of the type V for [Build]. It may change a slice of values that it
// is given, but must not keep any slice.
type Builder[V any] interface {
	Null() V
	Bool(value bool) V
	String(text []byte) V
	Number(digits []byte) V
	Array(elements []V) V
	// Object gets the members in the order of the text, including those with repeated names.
	Object(names []string, values []V) V
}

// Build parses text in one pass. It accepts what encoding/json does, and reads strings in the same way.
// It fails with [ErrSyntax] or [ErrTooDeep], whichever applies first.
func Build[V any](text []byte, maxDepth int, builder Builder[V]) (V, error) {
	const usualMembers = 32
	p := parser[V]{
		scanner: scanner{text: text},
		builder: builder,
		names:   make([]string, 0, usualMembers),
		values:  make([]V, 0, usualMembers),
	}
	value, err := p.value(maxDepth)
	if err != nil {
		return value, err
	}
	p.skipSpace()
	if p.at < len(text) {
		var none V
		return none, ErrSyntax
	}
	return value, nil
}

type parser[V any] struct {
	scanner
	builder Builder[V]
	// names and values are stacks, with the contents of the arrays and objects that are open.
	names  []string
	values []V
	// recent has names that were read before. The objects in an array usually repeat them.
	recent [64]string
}

// value reads a value in which depth more levels may be opened.
func (p *parser[V]) value(depth int) (none V, _ error) {
	p.skipSpace()
	switch first := p.peek(); first {
	case '{', '[':
		if depth == 0 {
			return none, ErrTooDeep
		}
		p.at++
		if first == '{' {
			return p.object(depth - 1)
		}
		return p.array(depth - 1)
	case '"':
		if text, ok := p.string(); ok {
			return p.builder.String(text), nil
		}
	case 't':
		if p.word("true") {
			return p.builder.Bool(true), nil
		}
	case 'f':
		if p.word("false") {
			return p.builder.Bool(false), nil
		}
	case 'n':
		if p.word("null") {
			return p.builder.Null(), nil
		}
	default:
		if digits, ok := p.number(); ok {
			return p.builder.Number(digits), nil
		}
	}
	return none, ErrSyntax
}

func (p *parser[V]) array(depth int) (none V, _ error) {
	start := len(p.values)
	for !p.punctuation(']') {
		if len(p.values) > start && !p.punctuation(',') {
			return none, ErrSyntax
		}
		element, err := p.value(depth)
		if err != nil {
			return none, err
		}
		p.values = append(p.values, element)
	}
	array := p.builder.Array(p.values[start:])
	p.values = p.values[:start]
	return array, nil
}

func (p *parser[V]) object(depth int) (none V, _ error) {
	firstName := len(p.names)
	firstValue := len(p.values)
	for !p.punctuation('}') {
		name, ok := p.name(len(p.names) == firstName)
		if !ok {
			return none, ErrSyntax
		}
		p.names = append(p.names, name)
		value, err := p.value(depth)
		if err != nil {
			return none, err
		}
		p.values = append(p.values, value)
	}
	object := p.builder.Object(p.names[firstName:], p.values[firstValue:])
	p.names = p.names[:firstName]
	p.values = p.values[:firstValue]
	return object, nil
}

// name reads what comes before a member's value.
func (p *parser[V]) name(isFirst bool) (string, bool) {
	if !isFirst && !p.punctuation(',') {
		return "", false
	}
	p.skipSpace()
	name, ok := p.string()
	if !ok || !p.punctuation(':') {
		return "", false
	}
	return p.intern(name), true
}

// intern returns name as a string, without a new copy if it was read recently.
func (p *parser[V]) intern(name []byte) string {
	if len(name) == 0 {
		return ""
	}
	hash := len(name) + 7*int(name[0]) + 31*int(name[len(name)-1])
	slot := &p.recent[hash%len(p.recent)]
	if *slot != string(name) {
		*slot = string(name)
	}
	return *slot
}
