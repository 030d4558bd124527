package xmlformat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// An expression is a compiled part of an XPath.
type expression struct {
	// evaluate gives a nodeSet, a string, a float64 or a bool.
	evaluate func(focus) any
	// givesNodes is true if the result is a nodeSet.
	givesNodes bool
	// number is the value of an expression that is only a number.
	number float64
}

// A parser compiles the grammar of XPath 1.0. After its first error it sees only the end of the text.
type parser struct {
	tokens []token
	// resolve returns the namespace of a prefix.
	resolve func(prefix string) (string, error)
	err     error
}

func (p *parser) fail(text string, args ...any) {
	p.stop(fmt.Errorf("invalid XPath: "+text, args...))
}

func (p *parser) stop(err error) {
	p.err = cmp.Or(p.err, err)
	p.tokens = []token{{}}
}

func (p *parser) peek(ahead int) token { return p.tokens[min(ahead, len(p.tokens)-1)] }

func (p *parser) take() token {
	t := p.peek(0)
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(text string) bool {
	found := p.peek(0).text == text
	if found {
		p.take()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail("expected %s, but found %s", text, p.peek(0))
	}
}

func (p *parser) expectNodes(e expression, user string) {
	if !e.givesNodes {
		p.fail("%s needs a path", user)
	}
}

// operatorLevels has the binary operators, from the weakest to the strongest.
var operatorLevels = [][]string{{"or"}, {"and"}, {"=", "!="}, {"<", "<=", ">", ">="}, {"+", "-"}, {"*", "div", "mod"}}

func (p *parser) expression() expression { return p.binary(0) }

func (p *parser) binary(level int) expression {
	if level == len(operatorLevels) {
		return p.unary()
	}
	left := p.binary(level + 1)
	for slices.Contains(operatorLevels[level], p.peek(0).text) {
		operator := p.take().text
		left = operation(operator, left, p.binary(level+1))
	}
	return left
}

func (p *parser) unary() expression {
	if p.accept("-") {
		return operation("*", constant(-1.0), p.unary())
	}
	left := p.path()
	for p.accept("|") {
		right := p.path()
		p.expectNodes(left, "|")
		p.expectNodes(right, "|")
		left = union(left, right)
	}
	return left
}

func (p *parser) path() expression {
	next := p.peek(0)
	_, isNodeType := nodeTypes[next.text]
	isCall := next.kind == nameToken && p.peek(1).text == "(" && !isNodeType
	switch {
	case next.text == "/" && !startsStep(p.peek(1)):
		p.take()
		return fromRoot(nil)
	case next.text == "/" || next.text == "//":
		return fromRoot(p.laterSteps(nil))
	case startsStep(next) && !isCall:
		return follow(current(), p.laterSteps([]step{p.step()}))
	}
	start := p.primary()
	if predicates := p.predicates(); predicates != nil {
		p.expectNodes(start, "[…]")
		start = filtered(start, predicates)
	}
	if steps := p.laterSteps(nil); steps != nil {
		p.expectNodes(start, "/")
		start = follow(start, steps)
	}
	return start
}

func startsStep(t token) bool {
	return t.kind == nameToken || slices.Contains([]string{".", "..", "@", "*"}, t.text)
}

// laterSteps appends the steps that each begin with a slash.
func (p *parser) laterSteps(steps []step) []step {
	for {
		if p.accept("//") {
			steps = append(steps, step{axis: "descendant-or-self", matches: anyNode})
		} else if !p.accept("/") {
			return steps
		}
		steps = append(steps, p.step())
	}
}

func (p *parser) step() step {
	s := step{axis: "child"}
	switch {
	case p.accept("."):
		return step{axis: "self", matches: anyNode}
	case p.accept(".."):
		return step{axis: "parent", matches: anyNode}
	case p.accept("@"):
		s.axis = "attribute"
	case p.peek(1).text == "::":
		s.axis = p.take().text
		p.take()
		if axes[s.axis] == nil {
			p.fail("the axis %.40q is not supported", s.axis)
		}
	}
	s.matches = p.nodeTest(s.axis)
	s.predicates = p.predicates()
	return s
}

// nodeTypes has the tests that are written like a call.
var nodeTypes = map[string]nodeKind{"node": rootNode, "text": textNode, "comment": commentNode, "processing-instruction": instructionNode}

func anyNode(place) bool { return true }

func (p *parser) nodeTest(axis string) func(place) bool {
	t := p.take()
	if t.kind != nameToken && t.text != "*" {
		p.fail("expected a name, but found %s", t)
	}
	kind, isNodeType := nodeTypes[t.text]
	if isNodeType && p.accept("(") {
		return p.typeTest(kind)
	}
	kind = elementNode
	if axis == "attribute" {
		kind = attributeNode
	}
	prefix, local := cutPrefix(t.text)
	var uri string
	if prefix != "" {
		var err error
		if uri, err = p.resolve(prefix); err != nil {
			p.stop(err)
		}
	}
	// A name without a prefix matches in any namespace.
	return func(at place) bool {
		name := at.name()
		return at.kind() == kind && (local == "*" || name.Local == local) && (prefix == "" || name.Space == uri)
	}
}

func (p *parser) typeTest(kind nodeKind) func(place) bool {
	var target string
	if kind == instructionNode && p.peek(0).kind == stringToken {
		target = strings.Trim(p.take().text, `"'`)
	}
	p.expect(")")
	if kind == nodeTypes["node"] {
		return anyNode
	}
	return func(at place) bool { return at.kind() == kind && (target == "" || at.name().Local == target) }
}

func (p *parser) predicates() (all []expression) {
	for p.accept("[") {
		all = append(all, p.expression())
		p.expect("]")
	}
	return all
}

func (p *parser) primary() expression {
	t := p.take()
	switch {
	case t.kind == stringToken:
		return constant(t.text[1 : len(t.text)-1])
	case t.kind == numberToken:
		return constant(asNumber(t.text))
	case t.kind == nameToken:
		return p.call(t.text)
	case t.text != "(":
		p.fail("expected a path or a value, but found %s", t)
		return expression{}
	}
	inner := p.expression()
	p.expect(")")
	return inner
}

func (p *parser) call(name string) expression {
	f, known := xpathFunctions[name]
	if !known {
		p.fail("the function %.40s() is not supported; use those of XPath 1.0, or jq", name)
	}
	p.expect("(")
	var arguments []expression
	for p.err == nil && !p.accept(")") {
		if arguments != nil {
			p.expect(",")
		}
		arguments = append(arguments, p.expression())
	}
	if len(arguments) < f.least || len(arguments) > f.most {
		p.fail("%s() cannot take %d arguments", name, len(arguments))
	}
	if arguments == nil && f.most == 1 {
		arguments = []expression{current()}
	}
	if f.takesNodes && arguments != nil {
		p.expectNodes(arguments[0], name+"()")
	}
	return f.calledWith(arguments)
}
