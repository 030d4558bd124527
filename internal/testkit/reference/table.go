package reference

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/units"
)

const settingsHeader = "| Key | Type | Default | Meaning |\n|---|---|---|---|\n"

// settingsTable returns a Markdown table of the settings in the struct that defaults points to.
func settingsTable(defaults any) string {
	return settingsHeader + rows("", reflect.ValueOf(defaults).Elem())
}

func rows(prefix string, settings reflect.Value) string {
	var table strings.Builder
	for _, field := range reflect.VisibleFields(settings.Type()) {
		name := field.Tag.Get("yaml")
		if name == "" || !field.IsExported() {
			continue
		}
		value := settings.FieldByIndex(field.Index)
		key := prefix + name
		defaultText := defaultOf(value)
		if field.Tag.Get("required") == "true" {
			defaultText = "required"
		}
		kind := typeOf(field.Type, field.Tag.Get("enum"))
		if field.Tag.Get("single") == "true" {
			kind = strings.TrimPrefix(kind, "list of ") + ", or " + kind
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", key, kind, defaultText, escape(field.Tag.Get("doc")))
		table.WriteString(nestedRows(key, value))
	}
	return table.String()
}

// nestedRows returns the rows of the settings within a value.
func nestedRows(key string, value reflect.Value) string {
	if disabled, ok := value.Interface().(config.Disabled); ok {
		value = reflect.ValueOf(disabled.Windows)
	}
	switch value.Kind() {
	case reflect.Struct:
		return rows(key+".", value)
	case reflect.Pointer:
		if !value.IsNil() {
			return nestedRows(key, value.Elem())
		}
		return nestedRows(key, newWithDefaults(value.Type().Elem()))
	case reflect.Slice:
		return nestedRows(key+"[]", newWithDefaults(value.Type().Elem()))
	case reflect.Map:
		return nestedRows(key+".NAME", newWithDefaults(value.Type().Elem()))
	}
	return ""
}

func newWithDefaults(t reflect.Type) reflect.Value {
	pointer := reflect.New(t)
	if defaulter, ok := pointer.Interface().(config.Defaulter); ok {
		defaulter.SetDefaults()
	}
	return pointer.Elem()
}

func typeOf(t reflect.Type, enum string) string {
	named := map[reflect.Type]string{
		reflect.TypeFor[time.Duration](): "duration", reflect.TypeFor[devices.Size](): "size", reflect.TypeFor[devices.Secret](): "secret",
		reflect.TypeFor[devices.Expression](): "jq", reflect.TypeFor[devices.Template](): "template", reflect.TypeFor[devices.Code](): "code",
		reflect.TypeFor[config.Retention](): "duration, or settings", reflect.TypeFor[config.Disabled](): "boolean, or list of settings",
	}
	switch kind := t.Kind(); {
	case named[t] != "":
		return named[t]
	case kind == reflect.Pointer:
		return typeOf(t.Elem(), enum)
	case kind == reflect.Slice:
		return "list of " + typeOf(t.Elem(), enum)
	case kind == reflect.Map:
		return "map of " + typeOf(t.Elem(), enum)
	case enum != "":
		return "`" + strings.ReplaceAll(enum, ",", "`, `") + "`"
	case kind == reflect.Struct:
		return "settings"
	case kind == reflect.String:
		return "text"
	case kind == reflect.Bool:
		return "boolean"
	}
	return "number"
}

// defaultOf is empty for a setting that is off, unset or 0 unless it is given.
func defaultOf(value reflect.Value) string {
	value = reflect.Indirect(value)
	if !value.IsValid() || value.IsZero() || value.Kind() == reflect.Struct {
		return ""
	}
	switch v := value.Interface().(type) {
	case time.Duration:
		return "`" + units.FormatDuration(v) + "`"
	case devices.Size:
		return "`" + units.FormatSize(v) + "`"
	}
	return fmt.Sprintf("`%v`", value)
}
