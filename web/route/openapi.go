package route

import (
	"cmp"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
)

type object = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// OpenAPI returns the OpenAPI document of the routes that have a summary.
func OpenAPI(routes []Route) map[string]any {
	paths := map[string]object{}
	named := schemas{}
	for _, rt := range routes {
		if rt.Summary == "" {
			continue
		}
		if paths[rt.Pattern] == nil {
			paths[rt.Pattern] = object{}
		}
		paths[rt.Pattern][strings.ToLower(rt.Method)] = named.operation(rt)
	}
	return object{
		"openapi": "3.1.0", "info": object{"title": "Sluice", "version": "1"}, "paths": paths, "security": []object{{"token": []string{}}},
		"components": object{"schemas": named, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}
}

// schemas are the named types that the document has referred to so far.
type schemas object

func (all schemas) operation(rt Route) object {
	parameters := []object{}
	for _, match := range pathParameter.FindAllStringSubmatch(rt.Pattern, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, name := range rt.Query {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
	}
	operation := object{"summary": rt.Summary, "parameters": parameters, "x-role": rt.MinRole.String(), "responses": object{
		strconv.Itoa(rt.successStatus()): object{"description": http.StatusText(rt.successStatus()), "content": all.content(rt.out)},
		"default": object{
			"description": "An error",
			"content":     all.content(Content{"application/problem+json", reflect.TypeFor[apitype.Problem]()}),
		},
	}}
	if rt.in.MediaType != "" {
		operation["requestBody"] = object{"content": all.content(rt.in)}
	}
	if rt.MinRole == auth.Anyone && !strings.HasPrefix(rt.Pattern, APIRoot) {
		operation["security"] = []object{}
	}
	return operation
}

func (all schemas) content(c Content) object {
	switch {
	case c.MediaType == "":
		return object{}
	case c.goType == nil:
		return object{c.MediaType: object{}}
	}
	return object{c.MediaType: object{"schema": all.of(c.goType)}}
}

func (all schemas) of(t reflect.Type) object {
	value := reflect.Zero(t)
	if own, ok := value.Interface().(interface{ OpenAPISchema() object }); ok {
		return own.OpenAPISchema()
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case kind == reflect.Pointer:
		return all.of(t.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		return object{"type": "array", "items": all.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": all.of(t.Elem())}
	case kind == reflect.Struct && t.Name() == "":
		return all.object(t)
	case kind == reflect.Struct:
		name := schemaName(t)
		if _, known := all[name]; !known {
			all[name] = nil // a type may contain itself
			all[name] = all.object(t)
		}
		return object{"$ref": "#/components/schemas/" + name}
	case kind == reflect.String:
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case value.CanInt() || value.CanUint():
		return object{"type": "integer"}
	case value.CanFloat():
		return object{"type": "number"}
	}
	return object{}
}

func (all schemas) object(t reflect.Type) object {
	properties := object{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			properties[name] = all.of(field.Type)
		}
	}
	return object{"type": "object", "properties": properties}
}

// publishedNames has the schemas whose names, which clients depend on, differ from the names of their Go types.
var publishedNames = map[string]string{
	"bulkAction":     "order",
	"startedJob":     "ordered",
	"messageCommand": "push",
	"commandResult":  "pushed",
	"issues":         "trouble",
	"queueName":      "queuePlace",
	"sourceName":     "sourcePlace",
}

// schemaName returns a type's name without the suffix JSON. A type of package apitype gets a small first letter.
func schemaName(t reflect.Type) string {
	name := strings.TrimSuffix(t.Name(), "JSON")
	if t.PkgPath() == reflect.TypeFor[apitype.Problem]().PkgPath() {
		name = strings.ToLower(name[:1]) + name[1:]
	}
	return cmp.Or(publishedNames[name], name)
}
