package web

import (
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

type object = map[string]any

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (s *Server) getOpenAPI(*http.Request) (object, error) {
	paths, shapes := map[string]object{}, schemas{}
	for _, rt := range s.routes() {
		if rt.summary == "" {
			continue
		}
		if paths[rt.pattern] == nil {
			paths[rt.pattern] = object{}
		}
		paths[rt.pattern][strings.ToLower(rt.method)] = shapes.operation(rt)
	}
	return object{
		"openapi": "3.1.0", "info": object{"title": "Sluice", "version": "1"}, "paths": paths, "security": []object{{"token": []string{}}},
		"components": object{"schemas": shapes, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}, nil
}

// schemas are the named types that the document has referred to so far.
type schemas object

func (all schemas) operation(rt route) object {
	parameters := []object{}
	for _, match := range pathParameter.FindAllStringSubmatch(rt.pattern, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, name := range rt.query {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
	}
	operation := object{"summary": rt.summary, "parameters": parameters, "x-role": rt.least.String(), "responses": object{
		strconv.Itoa(rt.success()): object{"description": http.StatusText(rt.success()), "content": all.content(rt.out)},
		"default":                  object{"description": "An error", "content": all.content(content{"application/problem+json", reflect.TypeFor[problem]()})},
	}}
	if rt.in.media != "" {
		operation["requestBody"] = object{"content": all.content(rt.in)}
	}
	if rt.least == anyone && !strings.HasPrefix(rt.pattern, apiRoot) {
		operation["security"] = []object{}
	}
	return operation
}

func (all schemas) content(c content) object {
	switch {
	case c.media == "":
		return object{}
	case c.shape == nil:
		return object{c.media: object{}}
	}
	return object{c.media: object{"schema": all.of(c.shape)}}
}

func (all schemas) of(t reflect.Type) object {
	value := reflect.Zero(t)
	if own, ok := value.Interface().(interface{ schema() object }); ok {
		return own.schema()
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
		return all.record(t)
	case kind == reflect.Struct:
		name := strings.TrimSuffix(t.Name(), "JSON")
		if _, known := all[name]; !known {
			all[name] = nil // a type may hold itself
			all[name] = all.record(t)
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

func (all schemas) record(t reflect.Type) object {
	properties := object{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			properties[name] = all.of(field.Type)
		}
	}
	return object{"type": "object", "properties": properties}
}
