package refill

import (
	"slices"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// element returns a new element. attributes alternates between names and values.
func element(kind atom.Atom, attributes ...string) *html.Node {
	node := &html.Node{Type: html.ElementNode, DataAtom: kind, Data: kind.String()}
	for pair := range slices.Chunk(attributes, 2) {
		setAttribute(node, pair[0], pair[1])
	}
	return node
}

func descendants(root *html.Node, kinds ...atom.Atom) []*html.Node {
	var found []*html.Node
	for node := range root.Descendants() {
		if slices.Contains(kinds, node.DataAtom) {
			found = append(found, node)
		}
	}
	return found
}

func attributeOr(node *html.Node, name, otherwise string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return otherwise
}

func attribute(node *html.Node, name string) string { return attributeOr(node, name, "") }

func valueOr(node *html.Node, otherwise string) string { return attributeOr(node, "value", otherwise) }

func removeAttribute(node *html.Node, name string) {
	node.Attr = slices.DeleteFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
}

func setAttribute(node *html.Node, name, value string) {
	removeAttribute(node, name)
	node.Attr = append(node.Attr, html.Attribute{Key: name, Val: value})
}

func setFlag(node *html.Node, name string, on bool) {
	if on {
		setAttribute(node, name, "")
	} else {
		removeAttribute(node, name)
	}
}

func setText(node *html.Node, text string) {
	for node.FirstChild != nil {
		node.RemoveChild(node.FirstChild)
	}
	node.AppendChild(&html.Node{Type: html.TextNode, Data: text})
}
