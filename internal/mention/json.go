package mention

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// A Layout names the keys of a JSON document whose strings are not plain text.
// A key such as "body.b" is the key b in the object under the key body.
type Layout struct {
	// Fixed are the keys whose values a program reads, such as a state. They are never changed.
	Fixed []string
	// Base64 are the keys with bytes in base64, and Nested those with more JSON in a string.
	Base64, Nested []string
}

// ReplaceInJSON is [Matcher.Replace] for the strings in lines of JSON. A line without a mention keeps its bytes.
// A line that is not JSON is treated as plain text.
func (m Matcher) ReplaceInJSON(layout Layout, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(m.replaceInLine(layout, line))
	}
	return out.String()
}

func (m Matcher) replaceInLine(layout Layout, line string) string {
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return m.Replace("", line)
	}
	w := walker{Matcher: m, layout: layout}
	document = w.walk("", "", document)
	if !w.changed {
		return line
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(document) // what was decoded always encodes
	if strings.HasSuffix(line, "\n") {
		return out.String()
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// A walker replaces the mentions in one decoded document.
type walker struct {
	Matcher
	layout  Layout
	changed bool
}

func (w *walker) walk(parent, key string, node any) any {
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			node[name] = w.walk(key, name, child)
		}
	case []any:
		for i, child := range node {
			node[i] = w.walk(parent, key, child)
		}
	case string:
		replaced := w.replaceString(parent, key, node)
		w.changed = w.changed || replaced != node
		return replaced
	}
	return node
}

func (w *walker) replaceString(parent, key, text string) string {
	isIn := func(keys []string) bool { return slices.Contains(keys, key) || slices.Contains(keys, parent+"."+key) }
	switch {
	case isIn(w.layout.Fixed):
		return text
	case isIn(w.layout.Nested):
		return w.ReplaceInJSON(w.layout, text)
	case isIn(w.layout.Base64):
		decoded, err := base64.StdEncoding.DecodeString(text)
		replaced := w.Replace(key, string(decoded))
		if err == nil && replaced != string(decoded) {
			return base64.StdEncoding.EncodeToString([]byte(replaced))
		}
	}
	return w.Replace(key, text)
}
