package config

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// JSON is JSON text that is written as YAML in a file. Keys keep their order, numbers
// keep their digits, and a value that YAML would read as a date stays text.
type JSON string

// JSONString returns text as a JSON string.
func JSONString(text string) JSON {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return JSON(strings.TrimSuffix(out.String(), "\n"))
}

// RoundTrips reports whether writing j as YAML and reading that gives the same bytes.
func (j JSON) RoundTrips() bool {
	written, err := yaml.Dump(j)
	if err != nil {
		return false
	}
	doc := newDocument(&reporter{}, Loader{}.maxFileSize())
	root, _ := doc.parse(written, oneTestListPerFile)
	var back strings.Builder
	if root != nil {
		doc.writeJSON(&back, root, nil)
	}
	return doc.findings.count() == 0 && back.String() == string(j)
}

// MarshalYAML converts the JSON value to YAML nodes.
func (j JSON) MarshalYAML() (any, error) {
	if !json.Valid([]byte(j)) {
		return nil, errors.New("the value is not JSON")
	}
	tokens := json.NewDecoder(strings.NewReader(string(j)))
	tokens.UseNumber()
	return nodeOf(tokens)
}

func nodeOf(tokens *json.Decoder) (*yaml.Node, error) {
	token, err := tokens.Token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	switch token := token.(type) {
	case json.Delim:
		n = &yaml.Node{Kind: yaml.SequenceNode}
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for tokens.More() {
			child, err := nodeOf(tokens)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = tokens.Token()
	case string:
		n.Tag = "!!str"
		n.Value = token
		if isJSONNumber(token) || token == "<<" {
			n.Style = yaml.DoubleQuotedStyle
		}
	case json.Number:
		n.Value = token.String()
	case bool:
		n.Value = strconv.FormatBool(token)
	}
	return n, err
}

func isJSONNumber(text string) bool {
	if text == "" || !strings.ContainsAny(text[:1], "-0123456789") {
		return false
	}
	return text == strings.TrimSpace(text) && json.Valid([]byte(text))
}

func (d *decoder) decodeJSON(n *yaml.Node, s setting, target *JSON) bool {
	if isNull(n) && n.Value == "" {
		d.findings.reject(n, s.path, "needs a value")
		return false
	}
	var out strings.Builder
	d.doc.writeJSON(&out, n, s.path)
	*target = JSON(out.String())
	return true
}

// writeJSON writes n as JSON. Its findings name p, the path of the whole value; their
// line and column show the part that is wrong.
func (d *document) writeJSON(out *strings.Builder, n *yaml.Node, p path) {
	n = resolve(n)
	switch {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str", n.Tag == "!":
		d.findings.reject(n, p, "YAML reads a leading ! as a tag; put the value in single quotes")
	case n.Kind == yaml.MappingNode:
		out.WriteByte('{')
		for i, e := range d.entries(n) {
			if i > 0 {
				out.WriteByte(',')
			}
			out.WriteString(string(JSONString(e.key.Value)) + ":")
			d.writeJSON(out, e.value, p)
		}
		out.WriteByte('}')
	case n.Kind == yaml.SequenceNode:
		out.WriteByte('[')
		for i, item := range n.Content {
			if i > 0 {
				out.WriteByte(',')
			}
			d.writeJSON(out, item, p)
		}
		out.WriteByte(']')
	case n.Style == 0 && isJSONNumber(n.Value):
		out.WriteString(n.Value)
	case isNull(n):
		out.WriteString("null")
	case n.Tag == "!!bool":
		out.WriteString(strings.ToLower(n.Value))
	case n.Tag == "!!int", n.Tag == "!!float":
		d.findings.reject(n, p, "%s is not a valid JSON number; put it in quotes if it is text", n.Value)
	default:
		out.WriteString(string(JSONString(n.Value)))
	}
}
