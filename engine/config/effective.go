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

// An Effective is one setting as it is in force.
type Effective struct {
	// Key is as in the manual, such as batch.max_count.
	Key string
	// Value is as a file would give it, and empty for a setting that is off.
	Value string
	// Default says that the value is the one that a file gets by leaving the key out.
	Default bool
	Meaning string
}

// Effective lists the queue's settings, but for retention, whose default is the server's.
func (q Queue) Effective() []Effective {
	usual := DefaultQueue()
	q.Alerts, usual.Alerts = q.AlertsInForce(), usual.AlertsInForce()
	return effective("", reflect.ValueOf(q), reflect.ValueOf(usual))
}

func effective(prefix string, given, usual reflect.Value) (all []Effective) {
	for _, field := range reflect.VisibleFields(given.Type()) {
		key, value, fallback := prefix+field.Tag.Get("yaml"), given.FieldByIndex(field.Index), usual.FieldByIndex(field.Index)
		switch {
		case field.Type == reflect.TypeFor[Retention]():
		case field.Type.Kind() == reflect.Struct && field.Type != reflect.TypeFor[Disabled]():
			all = append(all, effective(key+".", value, fallback)...)
		case isOff(field, value):
			all = append(all, Effective{key, "", true, field.Tag.Get("doc")})
		default:
			all = append(all, Effective{key, spell(value), spell(value) == spell(fallback), field.Tag.Get("doc")})
		}
	}
	return all
}

// isOff reports whether a setting has the 0 that stands for one left out.
func isOff(field reflect.StructField, value reflect.Value) bool {
	return value.IsZero() && field.Tag.Get("positive") == "true"
}

// spell writes a value on one line, in YAML's flow style.
func spell(v reflect.Value) string {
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
		return spell(reflect.ValueOf(value.Windows))
	case devices.Expression:
		return value.String()
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return ""
		}
		return spell(v.Elem())
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, spell(item))
		}
		return enclose("[", parts, "]")
	case reflect.Map:
		for name, item := range v.Seq2() {
			parts = append(parts, name.String()+": "+spell(item))
		}
		slices.Sort(parts)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(v.Type()) {
			value := v.FieldByIndex(field.Index)
			if text := spell(value); text != "" && !isOff(field, value) {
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
