package jsonvalue

// A RawMember is a member of an object whose value has not been parsed.
type RawMember struct {
	Name string
	// Text is a part of the object's text.
	Text []byte
}

// Members returns the members of an object, in their order. It reports false
// unless text is an object that [ParseWithin] accepts.
func Members(text []byte, maxDepth int) (members []RawMember, ok bool) {
	p := parser[struct{}]{scanner: scanner{text: text}, builder: noBuilder{}}
	if maxDepth == 0 || !p.punctuation('{') {
		return nil, false
	}
	for !p.punctuation('}') {
		name, ok := p.name(len(members) == 0)
		if !ok {
			return nil, false
		}
		start := p.at
		if _, err := p.value(maxDepth - 1); err != nil {
			return nil, false
		}
		members = append(members, RawMember{name, text[start:p.at]})
	}
	p.skipSpace()
	return members, p.at == len(text)
}

// noBuilder makes nothing, so that the parser only checks the text.
type noBuilder struct{}

func (noBuilder) Null() struct{}                       { return struct{}{} }
func (noBuilder) Bool(bool) struct{}                   { return struct{}{} }
func (noBuilder) String([]byte) struct{}               { return struct{}{} }
func (noBuilder) Number([]byte) struct{}               { return struct{}{} }
func (noBuilder) Array([]struct{}) struct{}            { return struct{}{} }
func (noBuilder) Object([]string, []struct{}) struct{} { return struct{}{} }
