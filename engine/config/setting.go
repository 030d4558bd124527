package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// A setting is a struct field, or an item of a list or map, with the rules that its tags declare.
type setting struct {
	path  path
	value reflect.Value
	doc   string
	// enum lists the allowed values. For a list or map it applies to each item.
	enum     []string
	required bool
	// positive rejects 0, for a duration or a limit where 0 means that the key was left out.
	positive bool
	// single allows one value to be written without the list around it.
	single bool
	// shorthand allows this setting's value to be written in place of its struct.
	shorthand bool
	// jq says what a program reads, or where its result goes: see [setting.hasJQTag].
	jq string
	// form is the form that a placeholder must have in this setting.
	form placeholderForm
	// item is set for an item of a list or map, which has no default to fall back on.
	item bool
}

// requiredSetting returns a setting for the variable that target points to.
func requiredSetting(p path, target any) setting {
	return setting{path: p, value: reflect.ValueOf(target).Elem(), required: true}
}

// key returns the last step of the setting's path.
func (s setting) key() string { return s.path[len(s.path)-1] }

// isText reports whether the setting is a string, a jq program, a template or code.
func (s setting) isText() bool {
	return s.value.Kind() == reflect.String || s.value.Kind() == reflect.Interface
}

func (s setting) isPath() bool { return s.value.Type() == reflect.TypeFor[relativePath]() }

// settingsOf lists the fields of the structs that targets point to, and their YAML keys.
func settingsOf(p path, targets ...any) (settings []setting, keys []string) {
	for _, target := range targets {
		v := reflect.ValueOf(target).Elem()
		for _, field := range reflect.VisibleFields(v.Type()) {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if !field.IsExported() || key == "" || key == "-" || slices.Contains(keys, key) {
				continue
			}
			s := setting{
				path:      p.with(key),
				value:     v.FieldByIndex(field.Index),
				doc:       field.Tag.Get("doc"),
				required:  field.Tag.Get("required") == "true",
				positive:  field.Tag.Get("positive") == "true",
				single:    field.Tag.Get("single") == "true",
				shorthand: field.Tag.Get("shorthand") == "true",
				jq:        field.Tag.Get("jq"),
				form:      formOf(target, key, field.Tag),
			}
			if enum := field.Tag.Get("enum"); enum != "" {
				s.enum = strings.Split(enum, ",")
			} else if choice, ok := s.value.Interface().(devices.Choice); ok {
				s.enum = choice.Choices()
			}
			settings = append(settings, s)
			keys = append(keys, key)
		}
	}
	return settings, keys
}
