package xmlformat

import (
	"context"
	"errors"
	"fmt"
	"regexp"
)

// prefixedNamePattern matches a comparison of name() with a name that has a prefix.
var prefixedNamePattern = regexp.MustCompile(`(^|[^\w-])name\s*\([^()]*\)\s*(!?=|,)\s*["']` + localName + `:`)

func checkXPath(path string) error {
	_, err := compileXPath(path, func(prefix string) (string, error) { return prefix, nil })
	return err
}

// compileXPath compiles a path for one evaluation. resolve returns the namespace of a prefix.
//
// It uses no library, because github.com/antchfx/xpath gives wrong answers without an error:
// for a position after another predicate, for the order of a reverse axis, and for sum().
func compileXPath(path string, resolve func(prefix string) (string, error)) (expression, error) {
	if path == "" {
		return expression{}, errors.New("the XPath is empty")
	}
	if prefixedNamePattern.MatchString(path) {
		return expression{}, errors.New("name() gives no prefix, because that is the sender's choice; use local-name(), or a prefix from the channel's namespaces")
	}
	tokens, err := tokenize(path)
	if err != nil {
		return expression{}, fmt.Errorf("invalid XPath: %w", err)
	}
	p := &parser{tokens: tokens, resolve: resolve}
	compiled := p.expression()
	if rest := p.peek(0); rest.kind != endToken {
		p.fail("%s is left over", rest)
	}
	return compiled, p.err
}

// namespaceOf returns the namespace that a prefix in an XPath stands for. An unknown prefix is an error.
// If it matched nothing, a path to a fault would miss the fault whenever the sender chose another prefix.
func (doc *document) namespaceOf(prefix string, namespaces map[string]string) (string, error) {
	if uri, set := namespaces[prefix]; set {
		return uri, nil
	}
	const advice = "add it to the channel's namespaces, or leave it out to match any namespace"
	switch declared := doc.prefixes[prefix]; {
	case prefix == "xml":
		return xmlNamespace, nil
	case len(declared) == 1:
		return declared[0], nil
	case len(declared) > 1:
		return "", fmt.Errorf("the document uses the prefix %q for several namespaces; %s", prefix, advice)
	case prefix == "xsi":
		return schemaInstances, nil
	}
	return "", fmt.Errorf("the document does not declare the prefix %q; %s", prefix, advice)
}

// evaluateXPath gives nil for no node, the text of one node, and an array of
// texts for several. count() and the like give their own value.
func evaluateXPath(ctx context.Context, parsed any, path string, namespaces map[string]string) (any, error) {
	doc := parsed.(*document)
	compiled, err := compileXPath(path, func(prefix string) (string, error) { return doc.namespaceOf(prefix, namespaces) })
	if err != nil {
		return nil, err
	}
	run := &evaluation{ctx: ctx, root: doc.root}
	result := compiled.evaluate(focus{run, place{node: doc.root}, 1, 1})
	nodes, isNodes := result.(nodeSet)
	switch {
	case run.err != nil:
		return nil, fmt.Errorf("xpath failed: %w", run.err)
	case !isNodes:
		return result, nil
	case len(nodes) == 0:
		return nil, nil
	case len(nodes) == 1:
		return nodes[0].text(), nil
	}
	return nodes.texts(), nil
}
