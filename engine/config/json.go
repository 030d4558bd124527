package config

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// JSON is JSON text that a file spells as YAML. Keys keep their order and
// numbers their digits, and what YAML would take for a date stays text.
type JSON string

// JSONString returns text as a JSON string.
func JSONString(text string) JSON {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return JSON(strings.TrimSuffix(out.String(), "\n"))
}

// Survives reports whether writing j as YAML and reading that gives the same bytes.
func (j JSON) Survives() bool {
	written, err := yaml.Dump(j)
	if err != nil {
		return false
	}
	d := Loader{}.newDecoder("")
	root, _ := d.document(written)
	var back strings.Builder
	if root != nil {
		d.writeJSON(&back, root, nil)
	}
	return d.findings == nil && back.String() == string(j)
}

// MarshalYAML spells the value as YAML.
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
		if n = (&yaml.Node{Kind: yaml.SequenceNode}); token == '{' {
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
		if n.Tag, n.Value = "!!str", token; isJSONNumber(token) || token == "<<" {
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
	return text != "" && strings.ContainsAny(text[:1], "-0123456789") && text == strings.TrimSpace(text) && json.Valid([]byte(text))
}

func (d *decoder) decodeJSON(n *yaml.Node, s setting, target *JSON) bool {
	if isNull(n) && n.Value == "" {
		d.spoil(n, s.path, "needs a value")
		return false
	}
	var out strings.Builder
	d.writeJSON(&out, n, s.path)
	*target = JSON(out.String())
	return true
}

// writeJSON reports at p, the path of the whole value, since the position says the rest.
func (d *decoder) writeJSON(out *strings.Builder, n *yaml.Node, p path) {
	switch n = resolve(n); {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str", n.Tag == "!":
		d.spoil(n, p, "YAML reads a leading ! as a tag; put the value in single quotes")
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
		d.spoil(n, p, "%s is not a number as JSON writes one; put it in quotes if it is text", n.Value)
	default:
		out.WriteString(string(JSONString(n.Value)))
	}
}
