package refill

import (
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A form is a form element with its named controls.
type form struct {
	node     *html.Node
	controls []*html.Node
}

// hasNames reports whether the form has a control for each of the values.
func (f form) hasNames(values url.Values) bool {
	for name := range values {
		if !slices.ContainsFunc(f.controls, func(c *html.Node) bool { return attribute(c, "name") == name }) {
			return false
		}
	}
	return true
}

// matchingHidden counts the hidden inputs whose values were submitted.
func (f form) matchingHidden(values url.Values) int {
	count := 0
	for _, c := range f.controls {
		if attribute(c, "type") == "hidden" && slices.Contains(values[attribute(c, "name")], attribute(c, "value")) {
			count++
		}
	}
	return count
}

func isEditable(control *html.Node) bool {
	return control.DataAtom != atom.Button && attribute(control, "type") != "hidden"
}

// fill gives each control the value that was submitted for it. A password is never written into a page.
func (f form) fill(values url.Values) {
	for _, c := range f.controls {
		name := attribute(c, "name")
		kind := attribute(c, "type")
		switch {
		case kind == "checkbox" || kind == "radio":
			setFlag(c, "checked", slices.Contains(values[name], valueOr(c, "on")))
		case !values.Has(name) || kind == "file":
		case kind == "password":
			askAgain(c, values.Get(name) != "")
		case c.DataAtom == atom.Select:
			selectOptions(c, values[name])
		case c.DataAtom == atom.Textarea:
			setText(c, values.Get(name))
		// The token stays the same, so that a request whose answer was lost still counts once.
		case isEditable(c) || name == "token":
			setAttribute(c, "value", values.Get(name))
		}
	}
}

// askAgain makes a field required if it was filled, so that the form is not sent without it by mistake.
func askAgain(field *html.Node, wasFilled bool) {
	if wasFilled {
		setFlag(field, "required", true)
		setAttribute(field, "placeholder", "Type it again")
	}
}

func selectOptions(list *html.Node, chosen []string) {
	for _, option := range descendants(list, atom.Option) {
		label := ""
		if option.FirstChild != nil {
			label = strings.TrimSpace(option.FirstChild.Data)
		}
		setFlag(option, "selected", slices.Contains(chosen, valueOr(option, label)))
	}
}

// prepend puts a node at the top of the form, under its heading if it has one.
func (f form) prepend(node *html.Node) {
	next := f.node.FirstChild
	for child := range f.node.ChildNodes() {
		if child.DataAtom == atom.H2 {
			next = child.NextSibling
			break
		}
	}
	f.node.InsertBefore(node, next)
}
