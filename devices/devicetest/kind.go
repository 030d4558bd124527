package devicetest

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

// CheckKind checks that a kind of any role describes itself fully. The
// reference manual, the schema and the findings are generated from that
// description.
func CheckKind(t testing.TB, kind devices.Kind) {
	t.Helper()
	if err := kindFaults(kind); err != nil {
		t.Errorf("%s:\n%v", kind.Type, err)
	}
}

func kindFaults(kind devices.Kind) error {
	var faults []error
	if !regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`).MatchString(kind.Type) {
		faults = append(faults, errors.New("the type must be lower-case words joined by hyphens"))
	}
	if !strings.HasSuffix(kind.Summary, ".") {
		faults = append(faults, errors.New("the summary must be a sentence"))
	}
	if kind.NewConfig == nil || kind.Open == nil {
		return errors.Join(append(faults, errors.New("the kind must come from SourceKind, ProcessorKind, DestinationKind or ExpanderKind"))...)
	}
	config := reflect.TypeOf(kind.NewConfig())
	if config == nil || config.Kind() != reflect.Pointer || config.Elem().Kind() != reflect.Struct {
		return errors.Join(append(faults, errors.New("the config must be a struct"))...)
	}
	taken := map[string]bool{"name": true, "type": true}
	if kind.Role != devices.RoleSource {
		taken["retry"] = true
		taken["timeout"] = true
	}
	faults = append(faults, fieldFaults(config, taken, map[reflect.Type]bool{})...)
	return errors.Join(faults...)
}

// fieldFaults checks the fields of every struct within typ. taken has the keys
// that are already used at typ's level. visiting has the enclosing structs, to
// stop at a recursive type.
func fieldFaults(typ reflect.Type, taken map[string]bool, visiting map[reflect.Type]bool) []error {
	for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice || typ.Kind() == reflect.Map {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct || visiting[typ] {
		return nil
	}
	visiting[typ] = true
	defer delete(visiting, typ)
	var faults []error
	for field := range typ.Fields() {
		if field.Anonymous {
			faults = append(faults, fieldFaults(field.Type, taken, visiting)...)
			continue
		}
		if !field.IsExported() {
			continue
		}
		key := field.Tag.Get("yaml")
		if key == "" {
			faults = append(faults, fmt.Errorf("%s has no yaml tag", field.Name))
		} else if taken[key] {
			faults = append(faults, fmt.Errorf("%s has the key %q, which is taken", field.Name, key))
		}
		taken[key] = true
		if !strings.HasSuffix(field.Tag.Get("doc"), ".") {
			faults = append(faults, fmt.Errorf("%s needs a sentence in its doc tag", field.Name))
		}
		faults = append(faults, fieldFaults(field.Type, map[string]bool{}, visiting)...)
	}
	return faults
}
