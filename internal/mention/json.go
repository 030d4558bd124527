package mention

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// A Layout names the keys of a JSON document whose strings are not plain text.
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
	document = w.walk("", document)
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

func (w *walker) walk(key string, node any) any {
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			node[name] = w.walk(name, child)
		}
	case []any:
		for i, child := range node {
			node[i] = w.walk(key, child)
		}
	case string:
		replaced := w.replaceString(key, node)
		w.changed = w.changed || replaced != node
		return replaced
	}
	return node
}

func (w *walker) replaceString(key, text string) string {
	switch {
	case slices.Contains(w.layout.Fixed, key):
		return text
	case slices.Contains(w.layout.Nested, key):
		return w.ReplaceInJSON(w.layout, text)
	case slices.Contains(w.layout.Base64, key):
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err == nil {
			return base64.StdEncoding.EncodeToString([]byte(w.Replace(key, string(decoded))))
		}
	}
	return w.Replace(key, text)
}
