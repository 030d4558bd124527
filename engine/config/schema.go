package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A schema is one JSON Schema, in draft 7, which editors know best.
type schema map[string]any

func reference(name string) schema { return schema{"$ref": "#/definitions/" + name} }

// Schema returns the JSON Schema of the channel files that l reads. It has the
// keys and the types of their values. The order of devices, jq, and the rules
// that a [devices.Validator] gives are for the loader alone.
func (l Loader) Schema() []byte {
	all := []Device{{Type: QueueType}, {Type: BranchType}}
	summaries := map[string]string{
		QueueType:  "Stores messages, and hands them to the devices after it.",
		BranchType: "Hands a message on to other queues, by conditions.",
	}
	for _, kind := range l.Kinds {
		if _, taken := summaries[kind.Type]; !taken {
			all, summaries[kind.Type] = append(all, Device{Type: kind.Type, Kind: kind}), kind.Summary
		}
	}
	definitions := schema{}
	var types, descriptions []string
	var cases []schema
	for _, device := range all {
		own := mappingSchema(nil, append([]any{new(deviceHead)}, device.defaults()...)...)
		own["title"], own["description"] = device.Type, summaries[device.Type]
		own.property("type")["description"] = summaries[device.Type]
		definitions["type-"+device.Type] = own
		types, descriptions = append(types, device.Type), append(descriptions, summaries[device.Type])
		cases = append(cases, schema{
			"if":   schema{"required": []string{"type"}, "properties": schema{"type": schema{"const": device.Type}}},
			"then": reference("type-" + device.Type),
		})
	}
	device := mappingSchema(nil, new(deviceHead))
	delete(device, "additionalProperties") // that is for each type to say
	device["allOf"] = cases
	device.property("type")["anyOf"] = []schema{{"enum": types, "enumDescriptions": descriptions}, variableSchema()}
	definitions["device"] = device

	root := mappingSchema(nil, new(channelHead))
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "Sluice channel", definitions
	root.property("devices")["items"] = reference("device")
	for _, named := range []schema{root, device} {
		named.property("name")["pattern"] = `^[A-Za-z0-9_-]{1,64}$|` + variablePattern
	}
	out, _ := json.MarshalIndent(root, "", "  ") // it holds only text, finite numbers, lists and maps
	return append(out, '\n')
}

func (s schema) property(key string) schema { return s["properties"].(map[string]schema)[key] }

// mappingSchema describes the mapping that fill decodes into targets, which
// hold the defaults. within has the types that enclose it.
func mappingSchema(within []reflect.Type, targets ...any) schema {
	settings, keys := settingsOf(nil, targets...)
	properties, required := map[string]schema{}, []string{}
	for i, s := range settings {
		property := settingSchema(within, s)
		if s.doc != "" {
			property["description"] = s.doc
		}
		if s.required {
			required = append(required, keys[i])
		} else if usual := defaultOf(s.value); usual != nil {
			property["default"] = usual
		}
		properties[keys[i]] = property
	}
	return schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

// settingSchema describes what decode takes for s.
func settingSchema(within []reflect.Type, s setting) schema {
	t := s.value.Type()
	if t == reflect.TypeFor[later]() || slices.Contains(within, t) {
		return schema{} // a type that holds itself is described once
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
		if s.value = s.value.Elem(); !s.value.IsValid() {
			s.value = newValue(t.Elem())
		}
		return settingSchema(within, s)
	case t.Kind() == reflect.Struct:
		out = mappingSchema(append(slices.Clip(within), t), s.value.Addr().Interface())
		out["type"] = []string{"object"}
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
	if !s.required && !s.item {
		out["type"] = append(out["type"].([]string), "null")
	}
	return out
}

// choices also gives a choice such as 2 as the number that YAML takes it for.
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

// scalarSchema describes a single value, or one of the other JSON types given. Any
// scalar may be text, since the loader goes by the setting's type and fills in variables.
func scalarSchema(v reflect.Value, other ...string) schema {
	spelled := func(jsonType, pattern, example string) schema {
		return schema{
			"type":                append([]string{jsonType, "string"}, other...),
			"pattern":             `^\s*(` + pattern + `)?\s*$|` + variablePattern,
			"patternErrorMessage": "Write " + example + ", or ${NAME}.",
		}
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		out := spelled("integer", `0|(`+decimalPattern+`(d|h|ms|m|s|us|µs|ns))+`, "a duration such as 250ms, 5s or 1h30m")
		out["minimum"], out["maximum"] = 0, 0 // only 0 needs no unit
		return out
	case v.Type() == reflect.TypeFor[devices.Size]():
		out := spelled("integer", decimalPattern+`\s*(([KMGTkmgt][Ii]?)?[Bb])?`, "a size such as 512KB or 20MB")
		out["minimum"] = 0
		return out
	case v.Kind() == reflect.Bool:
		return spelled("boolean", `[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]`, "true or false")
	case v.CanInt() || v.CanUint():
		return spelled("integer", `[+-]?\d+`, "a whole number")
	case v.CanFloat():
		return spelled("number", `[+-]?`+decimalPattern+`([Ee][+-]?\d+)?`, "a number")
	}
	return schema{"type": []string{"string", "number", "boolean"}}
}

// defaultOf returns a default as a file would give it. It is nil for what is
// unset, for a secret, and for a mapping of settings, whose keys have their own.
func defaultOf(v reflect.Value) any {
	if v = reflect.Indirect(v); !v.IsValid() || v.IsZero() && v.Kind() != reflect.Bool {
		return nil
	}
	switch v.Interface().(type) {
	case devices.Secret:
		return nil
	case time.Duration, devices.Size, devices.Expression:
		return spell(v)
	}
	switch v.Kind() {
	case reflect.Struct, reflect.Interface:
		return nil
	case reflect.Slice:
		var list []any
		for _, item := range v.Seq2() {
			if list = append(list, defaultOf(item)); list[len(list)-1] == nil {
				return nil
			}
		}
		return list
	case reflect.Map:
		table := map[string]any{}
		for name, item := range v.Seq2() {
			if table[name.String()] = defaultOf(item); table[name.String()] == nil {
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
