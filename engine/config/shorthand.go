package config

import (
	"reflect"
	"slices"
	"time"

	"go.yaml.in/yaml/v4"
)

// decodeRetention takes one duration for all states, or a mapping by state.
func (d *decoder) decodeRetention(n *yaml.Node, s setting, r *Retention) bool {
	if n.Kind == yaml.MappingNode {
		d.decodeStructs(n, d.doc.entries(n), s.path, r)
		return true
	}
	var all time.Duration
	if !d.doc.expect(n, s.path, yaml.ScalarNode, "a duration, or a mapping of states to durations") {
		return false
	}
	given := d.decodeScalar(n, setting{path: s.path, value: reflect.ValueOf(&all).Elem(), positive: true})
	if !given {
		return false
	}
	*r = Retention{Processed: all, Filtered: all, Errored: all, Shelved: all}
	return true
}

// decodeDisabled takes a boolean, or a list of windows.
func (d *decoder) decodeDisabled(n *yaml.Node, s setting, disabled *Disabled) bool {
	if n.Kind == yaml.SequenceNode {
		return d.decodeList(n, setting{path: s.path, value: reflect.ValueOf(&disabled.Windows).Elem()})
	}
	if !d.doc.expect(n, s.path, yaml.ScalarNode, "true, false or a list of windows") {
		return false
	}
	return d.decodeScalar(n, setting{path: s.path, value: reflect.ValueOf(&disabled.Always).Elem()})
}

// decodeStruct takes a mapping, or a single value if the struct has a field with the tag shorthand.
func (d *decoder) decodeStruct(n *yaml.Node, s setting) bool {
	if field, found := shorthandOf(s.value); found && n.Kind == yaml.ScalarNode {
		field.path = s.path
		return d.decode(n, field)
	}
	return d.decodeMapping(n, s.path, "a mapping of settings", s.value.Addr().Interface())
}

func shorthandOf(v reflect.Value) (setting, bool) {
	settings, _ := settingsOf(nil, v.Addr().Interface())
	i := slices.IndexFunc(settings, func(s setting) bool { return s.shorthand })
	if i < 0 {
		return setting{}, false
	}
	return settings[i], true
}
