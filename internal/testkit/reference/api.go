package reference

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// openAPI is the part of an OpenAPI document that the page uses.
type openAPI struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]jsonType }
}

type operation struct {
	Summary     string
	Role        string `json:"x-role"`
	Parameters  []struct{ Name, In string }
	RequestBody body
	Responses   map[string]body
}

// A body has a schema for each media type.
type body struct {
	Content map[string]struct{ Schema *jsonType }
}

// A jsonType is the JSON Schema of one value.
type jsonType struct {
	Ref                  string `json:"$ref"`
	Type                 typeNames
	Format               string
	ContentEncoding      string
	Items                *jsonType
	Properties           map[string]jsonType
	AdditionalProperties *jsonType
}

// typeNames is a schema's type, which is one name or a list of names.
type typeNames []string

// UnmarshalJSON implements [json.Unmarshaler].
func (n *typeNames) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]string)(n))
	}
	*n = make(typeNames, 1)
	return json.Unmarshal(data, &(*n)[0])
}

// API returns the page with the routes and the JSON types of an OpenAPI document.
func API(document []byte) (string, error) {
	var api openAPI
	err := json.Unmarshal(document, &api)
	if err != nil {
		return "", fmt.Errorf("reading the OpenAPI document: %w", err)
	}
	page := newPage("API")
	page.WriteString("\n## Routes\n")
	for _, route := range slices.Sorted(maps.Keys(api.Paths)) {
		for _, method := range slices.Sorted(maps.Keys(api.Paths[route])) {
			fmt.Fprintf(page, "\n### %s %s\n\n%s", strings.ToUpper(method), route, api.Paths[route][method].markdown())
		}
	}
	page.WriteString("\n## Types\n")
	for _, name := range slices.Sorted(maps.Keys(api.Components.Schemas)) {
		fmt.Fprintf(page, "\n### %s\n\n| Key | Type |\n|---|---|\n", name)
		properties := api.Components.Schemas[name].Properties
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			fmt.Fprintf(page, "| `%s` | %s |\n", key, properties[key].markdown())
		}
	}
	return page.String(), nil
}

func (o operation) markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n- Minimum role: %s\n", escape(o.Summary), o.Role)
	var query []string
	for _, parameter := range o.Parameters {
		if parameter.In == "query" {
			query = append(query, parameter.Name)
		}
	}
	if len(query) > 0 {
		fmt.Fprintf(&text, "- Query: %s\n", codeList(query))
	}
	if len(o.RequestBody.Content) > 0 {
		fmt.Fprintf(&text, "- Request: %s\n", o.RequestBody.markdown())
	}
	for _, status := range slices.Sorted(maps.Keys(o.Responses)) {
		if status != "default" { // every route has the same error response
			fmt.Fprintf(&text, "- Response %s: %s\n", status, o.Responses[status].markdown())
		}
	}
	return text.String()
}

func (b body) markdown() string {
	if len(b.Content) == 0 {
		return "no body"
	}
	var forms []string
	for _, media := range slices.Sorted(maps.Keys(b.Content)) {
		form := "`" + media + "`"
		if b.Content[media].Schema != nil {
			form = b.Content[media].Schema.markdown()
		}
		forms = append(forms, form)
	}
	return strings.Join(forms, " or ")
}

func (t jsonType) markdown() string {
	switch {
	case t.Ref != "":
		name := path.Base(t.Ref)
		return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name))
	case t.Items != nil:
		return "list of " + t.Items.markdown()
	case t.AdditionalProperties != nil:
		return "map of " + t.AdditionalProperties.markdown()
	case len(t.Properties) > 0:
		var fields []string
		for _, key := range slices.Sorted(maps.Keys(t.Properties)) {
			fields = append(fields, fmt.Sprintf("`%s`: %s", key, t.Properties[key].markdown()))
		}
		return "{" + strings.Join(fields, ", ") + "}"
	case t.Format != "":
		return t.Format
	case t.ContentEncoding != "":
		return t.ContentEncoding
	case len(t.Type) > 0:
		return strings.Join(t.Type, " or ")
	}
	return "any"
}
