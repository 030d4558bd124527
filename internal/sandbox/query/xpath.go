package query

import (
	"errors"
	"fmt"
	"sync"

	"github.com/antchfx/xmlquery"
	"github.com/antchfx/xpath"
	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
)

// xpaths are a program's constant XPaths. A compiled XPath keeps state while
// it runs, so each has a pool of copies.
type xpaths map[string]*sync.Pool

func (x xpaths) add(path string) error {
	compiled, err := compileXPath(path)
	if err != nil {
		return err
	}
	x[path] = new(sync.Pool)
	x[path].Put(compiled)
	return nil
}

func compileXPath(path string) (*xpath.Expr, error) {
	if path == "" {
		return nil, errors.New("the XPath is empty")
	}
	compiled, err := xpath.Compile(path)
	if err != nil {
		return nil, fmt.Errorf("invalid XPath: %s", truncated(err))
	}
	// The compiler silently ignores everything from the first unexpected token, except inside parentheses.
	if _, err := xpath.Compile("(" + path + ")"); err != nil {
		return nil, errors.New("invalid XPath: something is left over at its end")
	}
	return compiled, nil
}

// An xpathRun is what the xpath function needs of one evaluation.
type xpathRun struct {
	done    <-chan struct{}
	reader  *reader
	message *devices.Message
}

// call is xpath("…"). It gives null for no node, the text of one node, and an
// array of texts for several. count() and the like give their own value.
func (x xpaths) call(_ any, args []any) any {
	run := args[0].(*xpathRun)
	path, ok := args[1].(string)
	if !ok {
		return fmt.Errorf("xpath takes a string, not %s", gojq.Preview(args[1]))
	}
	document, err := run.reader.xml(run.message)
	if err != nil {
		return err
	}
	var compiled *xpath.Expr
	pool := x[path]
	if pool != nil {
		compiled, _ = pool.Get().(*xpath.Expr)
	}
	if compiled == nil {
		if compiled, err = compileXPath(path); err != nil {
			return err
		}
	}
	result := compiled.Evaluate(&navigator{*xmlquery.CreateXPathNavigator(document), run.done})
	if nodes, ok := result.(*xpath.NodeIterator); ok {
		result = texts(nodes)
	}
	if pool != nil {
		pool.Put(compiled)
	}
	return result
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

// A navigator is xmlquery's navigator, but can be interrupted. The XPath engine cannot
// be cancelled, so the navigator panics, and expression.run recovers.
type navigator struct {
	xmlquery.NodeNavigator
	done <-chan struct{}
}

func (n *navigator) check() {
	select {
	case <-n.done:
		panic(errors.New("xpath was interrupted"))
	default:
	}
}

func (n *navigator) MoveToNext() bool {
	n.check()
	return n.NodeNavigator.MoveToNext()
}

func (n *navigator) Copy() xpath.NodeNavigator {
	n.check()
	clone := *n
	return &clone
}

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	target, ok := other.(*navigator)
	return ok && n.NodeNavigator.MoveTo(&target.NodeNavigator)
}

// Value adds the text of CDATA sections and of the document, which xmlquery leaves empty.
func (n *navigator) Value() string {
	if node := n.Current(); node.Type == xmlquery.CharDataNode || node.Type == xmlquery.DocumentNode {
		return node.InnerText()
	}
	return n.NodeNavigator.Value()
}
