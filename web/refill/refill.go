// Package refill puts a failed submission back into the page that it came from: the error goes into the form, and
// the form's fields get what was typed. Templates need no code for this.
package refill

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A Submission is a form that was sent and has failed.
type Submission struct {
	Method, Path string
	Values       url.Values
	// Error is the sentence to show.
	Error string
}

// A Page is a page of the console, as parsed HTML.
type Page struct{ root *html.Node }

// Parse reads a rendered page.
func Parse(page []byte) (Page, error) {
	root, err := html.Parse(bytes.NewReader(page))
	return Page{root}, err
}

// HasForm reports whether the page has a form with the submission's method and path.
func (p Page) HasForm(s Submission) bool { return len(p.forms(s)) > 0 }

// Fill returns the page with the submission's error and values. If the page no longer has the form, or the form has
// no fields to fill, the error goes above the page's content.
func (p Page) Fill(s Submission) ([]byte, error) {
	main := p.elements(atom.Main)[0]
	notice := element(atom.P, "id", "problem", "class", "notice errored form-error", "role", "alert")
	notice.AppendChild(&html.Node{Type: html.TextNode, Data: s.Error})
	f, found := p.submittedForm(s)
	if found {
		f.fill(s.Values)
		f.prepend(notice)
	} else {
		main.Parent.InsertBefore(notice, main)
	}

	var out bytes.Buffer
	err := html.Render(&out, p.root)
	return out.Bytes(), err
}

// submittedForm returns the form with fields that the submission came from. If several could have sent it, the one
// with the most matching hidden values is taken.
func (p Page) submittedForm(s Submission) (best form, found bool) {
	bestScore := -1
	for _, f := range p.forms(s) {
		score := f.matchingHidden(s.Values)
		if f.hasNames(s.Values) && score > bestScore {
			best = f
			bestScore = score
		}
	}
	return best, slices.ContainsFunc(best.controls, isEditable)
}

func (p Page) forms(s Submission) []form {
	var forms []form
	for _, node := range p.elements(atom.Form) {
		action, err := url.Parse(attribute(node, "action"))
		method := attribute(node, "method")
		if method == "" {
			method = "get"
		}
		if err == nil && action.Path == s.Path && strings.EqualFold(method, s.Method) {
			forms = append(forms, form{node, p.controlsOf(node)})
		}
	}
	return forms
}

// controlsOf returns a form's named controls: those inside it, and those that refer to it by its id.
func (p Page) controlsOf(formNode *html.Node) []*html.Node {
	id := attribute(formNode, "id")
	var controls []*html.Node
	for _, node := range p.elements(atom.Input, atom.Select, atom.Textarea, atom.Button) {
		belongs := slices.Contains(slices.Collect(node.Ancestors()), formNode)
		if owner := attribute(node, "form"); owner != "" {
			belongs = owner == id
		}
		if belongs && attribute(node, "name") != "" {
			controls = append(controls, node)
		}
	}
	return controls
}

func (p Page) elements(kinds ...atom.Atom) []*html.Node { return descendants(p.root, kinds...) }
