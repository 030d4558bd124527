package xmlformat

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/antchfx/xpath"
)

const stringLiteral = `"[^"]*"|'[^']*'`

var (
	// prefixPattern matches a string, an axis, or a prefix with the first character of its name.
	prefixPattern = regexp.MustCompile(stringLiteral + `|` + localName + `::|(` + localName + `):[\pL_*]`)
	// prefixedNamePattern matches a comparison of name() with a name that has a prefix.
	prefixedNamePattern = regexp.MustCompile(`(^|[^\w-])name\s*\([^()]*\)\s*(!?=|,)\s*["']` + localName + `:`)
)

func checkXPath(path string) error {
	_, err := compileXPath(path, func(prefix string) (string, error) { return prefix, nil })
	return err
}

// compileXPath compiles a path. resolve returns the namespace of a prefix.
func compileXPath(path string, resolve func(prefix string) (string, error)) (*xpath.Expr, error) {
	if path == "" {
		return nil, errors.New("the XPath is empty")
	}
	if prefixedNamePattern.MatchString(path) {
		return nil, errors.New("name() gives no prefix, because that is the sender's choice; use local-name(), or a prefix from the channel's namespaces")
	}
	namespaces := map[string]string{}
	for _, match := range prefixPattern.FindAllStringSubmatch(path, -1) {
		prefix := match[1]
		if prefix == "" {
			continue
		}
		if strings.HasSuffix(match[0], "*") {
			return nil, fmt.Errorf("%s:* is not supported; write *[namespace-uri()='…']", prefix)
		}
		uri, err := resolve(prefix)
		if err != nil {
			return nil, err
		}
		namespaces[prefix] = uri
	}
	compiled, err := xpath.CompileWithNS(path, namespaces)
	if err != nil {
		return nil, fmt.Errorf("invalid XPath: %.200s", err.Error())
	}
	// The compiler silently ignores everything from the first unexpected token, except inside parentheses.
	if _, err := xpath.CompileWithNS("("+path+")", namespaces); err != nil {
		return nil, errors.New("invalid XPath: something is left over at its end")
	}
	return compiled, nil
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
func evaluateXPath(ctx context.Context, parsed any, path string, namespaces map[string]string) (result any, err error) {
	doc := parsed.(*document)
	compiled, err := compileXPath(path, func(prefix string) (string, error) { return doc.namespaceOf(prefix, namespaces) })
	if err != nil {
		return nil, err
	}
	// The library panics on an argument of the wrong type, and the navigator does when ctx ends.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("xpath failed: %.200v", cause)
		}
	}()
	result = compiled.Evaluate(&navigator{root: doc.root, at: doc.root, attribute: -1, done: ctx.Done()})
	if nodes, ok := result.(*xpath.NodeIterator); ok {
		return texts(nodes), nil
	}
	return result, nil
}

func texts(nodes *xpath.NodeIterator) any {
	var all []any
	for nodes.MoveNext() {
		all = append(all, nodes.Current().Value())
	}
	switch len(all) {
	case 0:
		return nil
	case 1:
		return all[0]
	}
	return all
}
