package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A schema is a JSON Schema in draft 7, the draft that most editors support.
type schema map[string]any

func definition(name string) schema { return schema{"$ref": "#/definitions/" + name} }

// Schema returns the JSON Schema of the channel files that l reads. It has the
// keys and the types of their values. Only the loader checks the sequence of
// devices, jq programs, and the rules of a [devices.Validator].
func (l Loader) Schema() []byte {
	all := []Device{{Type: QueueType}, {Type: BranchType}}
	summaries := map[string]string{
		QueueType:  "Stores messages in PostgreSQL, and passes them in order to the devices after it.",
		BranchType: "Copies a message to other queues, by conditions. The original ends as processed in the same commit.",
	}
	for _, kind := range l.Kinds {
		if _, taken := summaries[kind.Type]; !taken {
			all = append(all, Device{Type: kind.Type, Kind: kind})
			summaries[kind.Type] = kind.Summary
		}
	}
	definitions := schema{}
	var types, descriptions []string
	var cases []schema
	for _, device := range all {
		targets := append([]any{new(deviceHead)}, device.defaults()...)
		own := mappingSchema(nil, targets...)
		own["title"] = device.Type
		own["description"] = summaries[device.Type]
		own.property("type")["description"] = summaries[device.Type]
		definitions["type-"+device.Type] = own
		types = append(types, device.Type)
		descriptions = append(descriptions, summaries[device.Type])
		cases = append(cases, schema{
			"if":   schema{"required": []string{"type"}, "properties": schema{"type": schema{"const": device.Type}}},
			"then": definition("type-" + device.Type),
		})
	}
	device := mappingSchema(nil, new(deviceHead))
	delete(device, "additionalProperties") // the schema of each type sets it
	device["allOf"] = cases
	device.property("type")["anyOf"] = []schema{{"enum": types, "enumDescriptions": descriptions}, variableSchema()}
	definitions["device"] = device

	root := mappingSchema(nil, new(channelHead))
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "Sluice channel"
	root["definitions"] = definitions
	root["patternProperties"] = schema{"^x-": schema{"description": "Ignored. A place for YAML anchors."}}
	maps.Copy(root.property("instances"), instancesSchema())
	root.property("devices")["items"] = definition("device")
	for _, named := range []schema{root, device} {
		named.property("name")["pattern"] = `^[A-Za-z0-9_-]{1,64}$|` + variablePattern
	}
	out, _ := json.MarshalIndent(root, "", "  ") // text, finite numbers, lists and maps always encode
	return append(out, '\n')
}

// instancesSchema describes a list of mappings, or the file that has the instances.
func instancesSchema() schema {
	out := settingSchema(nil, requiredSetting(nil, new(TableFile)))
	out["type"] = append(out["type"].([]string), "array")
	out["items"] = schema{"type": "object", "additionalProperties": schema{"type": []string{"string", "number", "boolean", "null"}}}
	out["minItems"] = 1
	out["maxItems"] = maxInstances
	return out
}

func (s schema) property(key string) schema { return s["properties"].(map[string]schema)[key] }

// mappingSchema describes the mapping that is decoded into targets, which contain
// the defaults. within lists the types that enclose it.
func mappingSchema(within []reflect.Type, targets ...any) schema {
	settings, keys := settingsOf(nil, targets...)
	properties := map[string]schema{}
	required := []string{}
	for i, s := range settings {
		property := settingSchema(within, s)
		if s.doc != "" {
			property["description"] = s.doc
		}
		if s.required {
			required = append(required, keys[i])
		} else if value := defaultOf(s.value); value != nil {
			property["default"] = value
		}
		properties[keys[i]] = property
	}
	return schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

// settingSchema describes the values that [decoder.decode] accepts for s.
func settingSchema(within []reflect.Type, s setting) schema {
	t := s.value.Type()
	if t == reflect.TypeFor[deferredNode]() || slices.Contains(within, t) {
		return schema{} // a recursive type is described only once
	}
	item := func(t reflect.Type) schema {
		return settingSchema(within, setting{value: newValue(t), enum: s.enum, item: true})
	}
	var out schema
	switch {
	case t == reflect.TypeFor[Retention]():
		out = mappingSchema(within, new(Retention))
		maps.Copy(out, scalarSchema(newValue(reflect.TypeFor[time.Duration]()), "object"))
	case t == reflect.TypeFor[Disabled]():
		out = scalarSchema(newValue(reflect.TypeFor[bool]()), "array")
		out["items"] = item(reflect.TypeFor[Window]())
	case t.Kind() == reflect.Pointer:
		s.value = s.value.Elem()
		if !s.value.IsValid() {
			s.value = newValue(t.Elem())
		}
		return settingSchema(within, s)
	case t.Kind() == reflect.Struct:
		out = mappingSchema(append(slices.Clip(within), t), s.value.Addr().Interface())
		out["type"] = []string{"object"}
		if field, found := shorthandOf(s.value); found {
			out["type"] = append(scalarSchema(field.value)["type"].([]string), "object")
		}
	case t.Kind() == reflect.Slice:
		out = schema{"type": []string{"array"}, "items": item(t.Elem())}
		if s.single {
			out["type"] = append(item(t.Elem())["type"].([]string), "array")
		}
		if s.required {
			out["minItems"] = 1
		}
	case t.Kind() == reflect.Map:
		out = schema{"type": []string{"object"}, "additionalProperties": item(t.Elem())}
		if s.required {
			out["minProperties"] = 1
		}
	case s.enum != nil:
		out = scalarSchema(s.value)
		other := variableSchema()
		other["type"] = []string{"string", "null"}
		out["anyOf"] = []schema{{"enum": choices(s.enum)}, other}
	default:
		out = scalarSchema(s.value)
	}
	if (!s.required && !s.item) || s.isJQItem() {
		out["type"] = append(out["type"].([]string), "null")
	}
	return out
}

// choices lists the values of an enum. A value such as 2 is listed both as text and as the number that YAML reads.
func choices(enum []string) (all []any) {
	for _, choice := range enum {
		all = append(all, choice)
		if json.Valid([]byte(choice)) {
			all = append(all, json.RawMessage(choice))
		}
	}
	return all
}

const (
	variablePattern = `\$\{.+\}`
	decimalPattern  = `(\d+\.?\d*|\.\d+)`
)

func variableSchema() schema { return schema{"type": "string", "pattern": variablePattern} }

// scalarSchema describes a single value, or a value of one of the other JSON types given. Any
// scalar may be text, because the loader parses by the setting's type and substitutes variables.
func scalarSchema(v reflect.Value, other ...string) schema {
	withPattern := func(jsonType, pattern, example string) schema {
		return schema{
			"type":                append([]string{jsonType, "string"}, other...),
			"pattern":             `^\s*(` + pattern + `)?\s*$|` + variablePattern,
			"patternErrorMessage": "Write " + example + ", or ${NAME}.",
		}
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		out := withPattern("integer", `0|(`+decimalPattern+`(d|h|ms|m|s|us|µs|ns))+`, "a duration such as 250ms, 5s or 1h30m")
		out["minimum"], out["maximum"] = 0, 0 // only 0 needs no unit
		return out
	case v.Type() == reflect.TypeFor[devices.Size]():
		out := withPattern("integer", decimalPattern+`\s*(([KMGTkmgt][Ii]?)?[Bb])?`, "a size such as 512KB or 20MB")
		out["minimum"] = 0
		return out
	case v.Kind() == reflect.Bool:
		return withPattern("boolean", `[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]`, "true or false")
	case v.CanInt() || v.CanUint():
		return withPattern("integer", `[+-]?\d+`, "a whole number")
	case v.CanFloat():
		return withPattern("number", `[+-]?`+decimalPattern+`([Ee][+-]?\d+)?`, "a number")
	}
	return schema{"type": []string{"string", "number", "boolean"}}
}

// defaultOf returns a default as it is written in a file. It is nil for an unset value,
// for a secret, and for a mapping of settings, whose keys have their own defaults.
func defaultOf(v reflect.Value) any {
	v = reflect.Indirect(v)
	if !v.IsValid() || v.IsZero() && v.Kind() != reflect.Bool {
		return nil
	}
	switch v.Interface().(type) {
	case devices.Secret:
		return nil
	case time.Duration, devices.Size, devices.Expression:
		return formatValue(v)
	}
	switch v.Kind() {
	case reflect.Struct, reflect.Interface:
		return nil
	case reflect.Slice:
		var list []any
		for _, item := range v.Seq2() {
			list = append(list, defaultOf(item))
			if list[len(list)-1] == nil {
				return nil
			}
		}
		return list
	case reflect.Map:
		table := map[string]any{}
		for name, item := range v.Seq2() {
			table[name.String()] = defaultOf(item)
			if table[name.String()] == nil {
				return nil
			}
		}
		return table
	}
	if _, err := json.Marshal(v.Interface()); err != nil {
		return nil // such as an infinite number
	}
	return v.Interface()
}
