package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/units"
)

// An Effective is one setting with the value that applies, whether or not the file sets it.
type Effective struct {
	// Key is as in the manual, such as batch.max_count.
	Key string
	// Value is as a file would give it, and empty for a setting that is off.
	Value string
	// Default is set if the value is the same as when the key is left out.
	Default bool
	// Meaning is the setting's description.
	Meaning string
}

// Effective lists the queue's settings. It leaves out retention, whose default comes from the server.
func (q Queue) Effective() []Effective {
	defaults := DefaultQueue()
	defaults.Alerts = defaults.EffectiveAlerts()
	q.Alerts = q.EffectiveAlerts()
	return effective("", reflect.ValueOf(q), reflect.ValueOf(defaults))
}

func effective(prefix string, given, defaults reflect.Value) (all []Effective) {
	for _, field := range reflect.VisibleFields(given.Type()) {
		key := prefix + field.Tag.Get("yaml")
		doc := field.Tag.Get("doc")
		value := given.FieldByIndex(field.Index)
		defaultValue := defaults.FieldByIndex(field.Index)
		switch {
		case field.Type == reflect.TypeFor[Retention]():
		case field.Type.Kind() == reflect.Struct && field.Type != reflect.TypeFor[Disabled]():
			all = append(all, effective(key+".", value, defaultValue)...)
		case isOff(field, value):
			all = append(all, Effective{Key: key, Default: true, Meaning: doc})
		default:
			text := formatValue(value)
			all = append(all, Effective{Key: key, Value: text, Default: text == formatValue(defaultValue), Meaning: doc})
		}
	}
	return all
}

// isOff reports whether a setting is 0, where 0 means that the key was left out.
func isOff(field reflect.StructField, value reflect.Value) bool {
	return value.IsZero() && field.Tag.Get("positive") == "true"
}

// formatValue formats a value on one line, in YAML's flow style.
func formatValue(v reflect.Value) string {
	switch value := v.Interface().(type) {
	case nil:
		return ""
	case devices.Secret:
		if value == "" {
			return ""
		}
		return redact.Mask
	case time.Duration:
		return units.FormatDuration(value)
	case devices.Size:
		return units.FormatSize(value)
	case Disabled:
		if len(value.Windows) == 0 {
			return strconv.FormatBool(value.Always)
		}
		return formatValue(reflect.ValueOf(value.Windows))
	case devices.Expression:
		return value.String()
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return ""
		}
		return formatValue(v.Elem())
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, formatValue(item))
		}
		return enclose("[", parts, "]")
	case reflect.Map:
		for name, item := range v.Seq2() {
			parts = append(parts, name.String()+": "+formatValue(item))
		}
		slices.Sort(parts)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(v.Type()) {
			value := v.FieldByIndex(field.Index)
			if text := formatValue(value); text != "" && !isOff(field, value) {
				parts = append(parts, field.Tag.Get("yaml")+": "+text)
			}
		}
	default:
		return fmt.Sprint(v)
	}
	return enclose("{", parts, "}")
}

func enclose(before string, parts []string, after string) string {
	if len(parts) == 0 {
		return ""
	}
	return before + strings.Join(parts, ", ") + after
}
