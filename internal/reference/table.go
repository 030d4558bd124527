// Package reference writes the manual's tables of settings from the config structs.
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

// Table returns a Markdown table of the settings in the struct that defaults points to.
func Table(defaults any) string {
	return "| Key | Type | Default | Meaning |\n|---|---|---|---|\n" + rows("", reflect.ValueOf(defaults).Elem())
}

func rows(prefix string, settings reflect.Value) string {
	var table strings.Builder
	for _, field := range reflect.VisibleFields(settings.Type()) {
		name := field.Tag.Get("yaml")
		if name == "" || !field.IsExported() {
			continue
		}
		value, key := settings.FieldByIndex(field.Index), prefix+name
		usual := defaultOf(value)
		if field.Tag.Get("required") == "true" {
			usual = "required"
		}
		kind := typeOf(field.Type, field.Tag.Get("enum"))
		if field.Tag.Get("single") == "true" {
			kind = strings.TrimPrefix(kind, "list of ") + ", or " + kind
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", key, kind, usual, strings.ReplaceAll(field.Tag.Get("doc"), "|", `\|`))
		table.WriteString(inner(key, value))
	}
	return table.String()
}

// inner returns the rows of the settings within a value.
func inner(key string, value reflect.Value) string {
	if disabled, ok := value.Interface().(config.Disabled); ok {
		value = reflect.ValueOf(disabled.Windows)
	}
	switch value.Kind() {
	case reflect.Struct:
		return rows(key+".", value)
	case reflect.Pointer:
		if !value.IsNil() {
			return inner(key, value.Elem())
		}
		return inner(key, fresh(value.Type().Elem()))
	case reflect.Slice:
		return inner(key+"[]", fresh(value.Type().Elem()))
	case reflect.Map:
		return inner(key+".NAME", fresh(value.Type().Elem()))
	}
	return ""
}

func fresh(t reflect.Type) reflect.Value {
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
	if value = reflect.Indirect(value); !value.IsValid() || value.IsZero() || value.Kind() == reflect.Struct {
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
