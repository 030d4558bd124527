package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
)

// A Defaulter is a struct of settings that stands behind a pointer or in a list
// or map, where its parent's defaults cannot reach it. SetDefaults is called on
// each new one before the file's values go in.
type Defaulter interface {
	SetDefaults()
}

// A setting is a place for a value, with the rules that its tags give.
type setting struct {
	path  path
	value reflect.Value
	doc   string
	// enum applies to each item of a list or map.
	enum     []string
	required bool
	// positive refuses a duration or a cap of 0, where that stands for one left out.
	positive bool
	// single lets one value stand for a list of it.
	single bool
	// jq is the tag that says what a program reads, or what becomes of its result.
	jq string
	// item is set within a list or map, where a value has no default to keep.
	item bool
}

// settingsOf lists the fields of the structs that targets point to.
func settingsOf(p path, targets ...any) (settings []setting, keys []string) {
	for _, target := range targets {
		v := reflect.ValueOf(target).Elem()
		for _, field := range reflect.VisibleFields(v.Type()) {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if !field.IsExported() || key == "" || key == "-" || slices.Contains(keys, key) {
				continue
			}
			s := setting{path: p.with(key), value: v.FieldByIndex(field.Index), required: field.Tag.Get("required") == "true"}
			s.doc, s.positive = field.Tag.Get("doc"), field.Tag.Get("positive") == "true"
			s.single, s.jq = field.Tag.Get("single") == "true", field.Tag.Get("jq")
			if enum := field.Tag.Get("enum"); enum != "" {
				s.enum = strings.Split(enum, ",")
			}
			settings, keys = append(settings, s), append(keys, key)
		}
	}
	return settings, keys
}

// fill decodes a mapping's entries into the structs that targets point to,
// which share them out, and then validates each struct.
func (d *decoder) fill(mapping *yaml.Node, entries []entry, p path, targets ...any) {
	settings, keys := settingsOf(p, targets...)
	given := make([]bool, len(settings))
	var last path
	for _, e := range entries {
		if i := slices.Index(keys, e.key.Value); i >= 0 {
			given[i], last = true, settings[i].path
			d.decode(e.value, settings[i])
			continue
		}
		advice, nearest := suggest(e.key.Value, keys)
		if nearest == "" && last != nil && mapping.Style&yaml.FlowStyle != 0 && isNull(e.value) && !strings.Contains(e.key.Value, ":") {
			d.spoil(e.key, last, "among braces a comma ends the value; %s", quoteIt)
			continue
		}
		if parent, key := parentOf(e.key.Value, settings); nearest == "" && parent != "" {
			advice = fmt.Sprintf("it belongs under %s, as in %[1]s: {%s: …}", parent, key)
		}
		d.report(e.key, p, "unknown key %s; %s", quoteKey(e.key.Value), advice)
		if nearest != "" {
			d.spoiled.add(p.with(nearest))
		}
	}
	for i, s := range settings {
		if s.required && !given[i] && !d.spoiled.overlaps(s.path) {
			d.spoiled.add(s.path)
			d.report(mapping, p, "the key %q is required", keys[i])
		}
		if d.spoiled.overlaps(s.path) {
			standIn(s.value)
		}
	}
	for _, e := range entries {
		if filled, i := d.stoodIn[e.value], slices.Index(keys, e.key.Value); filled != nil && i >= 0 {
			d.fitPlaceholders(settings[i], filled, targets)
		}
	}
	for _, target := range targets {
		d.validate(mapping, p, target)
	}
}

// parentOf looks one level down for a key that is indented too little.
func parentOf(word string, settings []setting) (parent, key string) {
	for _, s := range settings {
		t := s.value.Type()
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			continue
		}
		_, keys := settingsOf(nil, reflect.New(t).Interface())
		if i := slices.IndexFunc(keys, func(key string) bool { return bare(key) == bare(word) }); i >= 0 {
			return s.path[len(s.path)-1], keys[i]
		}
	}
	return "", ""
}

// validate runs even when some settings are spoiled, so that all findings come
// at once, but drops what it then says about those and about the whole.
func (d *decoder) validate(mapping *yaml.Node, p path, target any) {
	validator, ok := target.(devices.Validator)
	if !ok {
		return
	}
	for _, problem := range validator.Validate() {
		if at := p.with(problem.Key...); !d.spoiled.overlaps(at) {
			d.report(d.whereIsProblem(mapping, problem), at, "%s", problem.Text)
		}
	}
}

// decode fills s from n, and reports whether n gave a value. If it gave none,
// s keeps its default.
func (d *decoder) decode(n *yaml.Node, s setting) bool {
	if target, ok := s.value.Addr().Interface().(*later); ok {
		target.node = n
		return true
	}
	if target, ok := s.value.Addr().Interface().(*JSON); ok {
		return d.decodeJSON(n, s, target)
	}
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !among(n.Tag, "!!str !!int !!float !!bool !!null !!map !!seq"), n.Tag == "!":
		d.spoil(n, s.path, "YAML reads a leading ! as a tag; put the value in single quotes (in jq, negate with | not)")
		return false
	case isNull(n):
		d.absent(n, s)
		return false
	}
	switch target := s.value.Addr().Interface().(type) {
	case *Retention:
		return d.decodeRetention(n, s, target)
	case *Disabled:
		return d.decodeDisabled(n, s, target)
	}
	switch s.value.Kind() {
	case reflect.Pointer:
		return d.decodePointer(n, s)
	case reflect.Struct:
		if !d.expect(n, s.path, yaml.MappingNode, "a mapping of settings") {
			return false
		}
		d.fill(n, d.entries(n), s.path, s.value.Addr().Interface())
		return true
	case reflect.Slice:
		n = d.asList(n, s)
		return d.expect(n, s.path, yaml.SequenceNode, "a list") && d.decodeList(n, s)
	case reflect.Map:
		return d.expect(n, s.path, yaml.MappingNode, "a mapping of names to values") && d.decodeMap(n, s)
	}
	return d.decodeScalar(n, s)
}

// absent handles a setting that is written with no value.
func (d *decoder) absent(n *yaml.Node, s setting) {
	// What a test leaves empty would else go uncompared.
	if s.required || s.item || d.inTestFile {
		d.spoil(n, s.path, "needs a value")
	}
}

// decodePointer writes to a copy, since every config of a kind shares its defaults.
func (d *decoder) decodePointer(n *yaml.Node, s setting) bool {
	pointer := s.value
	s.value = newValue(pointer.Type().Elem())
	if !pointer.IsNil() {
		s.value.Set(pointer.Elem())
	}
	given := d.decode(n, s)
	if given {
		pointer.Set(s.value.Addr())
	}
	return given
}

func (d *decoder) decodeList(n *yaml.Node, s setting) bool {
	if len(n.Content) == 0 && s.required {
		d.absent(n, s)
		return false
	}
	list := reflect.MakeSlice(s.value.Type(), len(n.Content), len(n.Content))
	for i, item := range n.Content {
		list.Index(i).Set(d.decodeItem(resolve(item), s, strconv.Itoa(i)))
	}
	s.value.Set(list)
	return true
}

func (d *decoder) decodeMap(n *yaml.Node, s setting) bool {
	if len(n.Content) == 0 && s.required {
		d.absent(n, s)
		return false
	}
	table := reflect.MakeMap(s.value.Type())
	for _, e := range d.entries(n) {
		table.SetMapIndex(reflect.ValueOf(e.key.Value).Convert(table.Type().Key()), d.decodeItem(e.value, s, e.key.Value))
	}
	s.value.Set(table)
	return true
}

func (d *decoder) decodeItem(n *yaml.Node, parent setting, step string) reflect.Value {
	item := newValue(parent.value.Type().Elem())
	if !d.decode(n, setting{path: parent.path.with(step), value: item, enum: parent.enum, item: true}) {
		standIn(item)
	}
	return item
}

func newValue(t reflect.Type) reflect.Value {
	pointer := reflect.New(t)
	if defaulter, ok := pointer.Interface().(Defaulter); ok {
		defaulter.SetDefaults()
	}
	return pointer.Elem()
}

// expect reports whether n is of the given kind. Its finding does not quote n,
// which may hold a password in a place where nothing marks it as one.
func (d *decoder) expect(n *yaml.Node, p path, kind yaml.Kind, wanted string) bool {
	if n.Kind == kind {
		return true
	}
	got := "a single value"
	switch n.Kind {
	case yaml.MappingNode:
		got = "a mapping"
	case yaml.SequenceNode:
		got = "a list"
	}
	if isNull(n) {
		got = "nothing"
	}
	d.spoil(n, p, "expected %s, but found %s", wanted, got)
	return false
}
