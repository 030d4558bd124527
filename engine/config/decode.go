package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// A Defaulter is a settings struct that sets its own defaults. A struct behind a
// pointer, or in a list or map, needs this because its parent's defaults do not
// include it. SetDefaults is called on each new value before the file is decoded into it.
type Defaulter interface {
	SetDefaults()
}

// A decoder decodes the YAML nodes of one file into structs, and validates the structs.
type decoder struct {
	doc      *document
	findings *reporter
	vars     *substituter
	limits   query.Limits
	// scope is set before the devices are decoded.
	scope query.Scope
	// inTestFile is set if the file contains tests and not a channel.
	inTestFile bool

	// values are the scalars decoded so far, after substitution.
	values []string
	// credentials are the scalars whose whole value is a secret.
	credentials map[*yaml.Node]bool
	// credentialKeys are the keys of the instance whose values are masked as a whole.
	credentialKeys map[string]bool
	// ownMistakes are the places of findings that each instance must correct for itself, such as a secret that is not set.
	ownMistakes map[place]bool
	// unchecked lists the settings that contain a placeholder.
	unchecked Findings
	// unsetVariables has the variables that were replaced by placeholders, for each text scalar.
	unsetVariables map[*yaml.Node][]string
	// secretUse describes the device that is being decoded.
	secretUse secretUse
}

// secretUse says how the settings of one device use secrets.
type secretUse struct {
	// asData is set if a setting that is not a [devices.Secret] contains a secret.
	asData bool
	// inJQ is set if a jq program can compute with a secret.
	inJQ bool
}

func (l Loader) newDecoder(file string) *decoder {
	findings := &reporter{file: file}
	return &decoder{
		doc:            newDocument(findings, l.maxFileSize()),
		findings:       findings,
		vars:           l.newSubstituter(),
		limits:         l.Limits,
		credentials:    map[*yaml.Node]bool{},
		credentialKeys: map[string]bool{},
		ownMistakes:    map[place]bool{},
		unsetVariables: map[*yaml.Node][]string{},
	}
}

// finish returns the sorted findings. They are redacted here, at the end, when every secret is known.
func (d *decoder) finish() Findings {
	return d.findings.redacted(redact.New(d.vars.secrets...))
}

// decodeMapping decodes n into the struct that target points to, and reports whether n is a
// mapping. wanted describes the mapping for the finding if it is not.
func (d *decoder) decodeMapping(n *yaml.Node, p path, wanted string, target any) bool {
	if !d.doc.expect(n, p, yaml.MappingNode, wanted) {
		return false
	}
	d.decodeStructs(n, d.doc.entries(n), p, target)
	return true
}

// decodeStructs decodes the entries of one mapping into the structs that targets point to, and
// validates each struct. Each key goes to the first struct that has it.
func (d *decoder) decodeStructs(mapping *yaml.Node, entries []entry, p path, targets ...any) {
	settings, keys := settingsOf(p, targets...)
	given := make([]bool, len(settings))
	var previous path
	for _, e := range entries {
		i := slices.Index(keys, e.key.Value)
		if i >= 0 {
			given[i] = true
			previous = settings[i].path
			d.decode(e.value, settings[i])
			continue
		}
		advice, nearest := suggest(e.key.Value, keys)
		if nearest != "" {
			d.findings.skipped.add(p.with(nearest))
		} else if previous != nil && isTextAfterComma(mapping, e) {
			d.findings.reject(e.key, previous, "inside braces a comma ends the value; %s", quoteIt)
			continue
		} else if parent, key := parentOf(e.key.Value, settings); parent != "" {
			advice = fmt.Sprintf("it belongs under %s, as in %[1]s: {%s: …}", parent, key)
		}
		d.findings.report(e.key, p, "unknown key %s; %s", quoteKey(e.key.Value), advice)
	}
	for i, s := range settings {
		if s.required && !given[i] && !d.findings.skipped.overlaps(s.path) {
			d.findings.skipped.add(s.path)
			d.findings.report(mapping, p, "the key %q is required", keys[i])
		}
		if d.findings.skipped.overlaps(s.path) {
			ensureNotNil(s.value)
		}
	}
	for _, target := range targets {
		d.validate(mapping, p, target)
	}
}

// isTextAfterComma reports whether e looks like the b of {key: a, b}, where the
// author meant "a, b" as one value and YAML reads b as a key.
func isTextAfterComma(mapping *yaml.Node, e entry) bool {
	return mapping.Style&yaml.FlowStyle != 0 && isNull(e.value) && !strings.Contains(e.key.Value, ":")
}

// parentOf finds the nested struct that has the key word, for a key that is not indented enough.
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
		for _, key := range keys {
			if normalizeKey(key) == normalizeKey(word) {
				return s.key(), key
			}
		}
	}
	return "", ""
}

// validate runs the target's Validator, even if some settings were not decoded, so that one run
// gives all findings. It drops the problems about those settings and about the struct as a whole.
func (d *decoder) validate(mapping *yaml.Node, p path, target any) {
	validator, ok := target.(devices.Validator)
	if !ok {
		return
	}
	for _, problem := range validator.Validate() {
		at := p.with(problem.Key...)
		if !d.findings.skipped.overlaps(at) {
			d.findings.report(d.doc.problemPosition(mapping, problem), at, "%s", problem.Text)
		}
	}
}

// decode sets s from n, and reports whether n gave a value. If it gave none,
// s keeps its default.
func (d *decoder) decode(n *yaml.Node, s setting) bool {
	if target, ok := s.value.Addr().Interface().(*deferredNode); ok {
		target.node = n
		return true
	}
	if target, ok := s.value.Addr().Interface().(*JSON); ok {
		return d.decodeJSON(n, s, target)
	}
	switch {
	case hasUnknownTag(n):
		d.findings.reject(n, s.path, "YAML reads a leading ! as a tag; put the value in single quotes (in jq, negate with | not)")
		return false
	case isNull(n) && !isJQNull(n, s):
		d.decodeEmpty(n, s)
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
		return d.decodeStruct(n, s)
	case reflect.Slice:
		n = d.asList(n, s)
		if !d.doc.expect(n, s.path, yaml.SequenceNode, "a list") {
			return false
		}
		return d.decodeList(n, s)
	case reflect.Map:
		if !d.doc.expect(n, s.path, yaml.MappingNode, "a mapping of names to values") {
			return false
		}
		return d.decodeMap(n, s)
	}
	return d.decodeScalar(n, s)
}

// asList wraps n in a list where one value may be written for a list: in a setting
// with the tag single, and for a mapping in a test file. Otherwise it returns n.
func (d *decoder) asList(n *yaml.Node, s setting) *yaml.Node {
	singleScalar := s.single && n.Kind == yaml.ScalarNode
	singleMapping := d.inTestFile && n.Kind == yaml.MappingNode && s.value.Type().Elem().Kind() == reflect.Struct
	if !singleScalar && !singleMapping {
		return n
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}, Line: n.Line, Column: n.Column}
}

// decodeEmpty handles a setting that is written with no value.
func (d *decoder) decodeEmpty(n *yaml.Node, s setting) {
	// In a test file, an empty expectation would silently compare nothing.
	if s.required || s.item || d.inTestFile {
		d.findings.reject(n, s.path, "needs a value")
	}
}

// isJQNull reports whether n is the word null as an item that takes jq. It is then that program, and not an empty item.
func isJQNull(n *yaml.Node, s setting) bool { return s.isJQItem() && n.Value == "null" }

// isJQItem reports whether the setting is an item of a list or a map, and takes jq.
func (s setting) isJQItem() bool {
	return s.item && s.value.Type() == reflect.TypeFor[devices.Expression]()
}

// decodePointer decodes into a copy, because all configs of a kind share the default that the pointer refers to.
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
		d.decodeEmpty(n, s)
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
		d.decodeEmpty(n, s)
		return false
	}
	table := reflect.MakeMap(s.value.Type())
	for _, e := range d.doc.entries(n) {
		key := reflect.ValueOf(e.key.Value).Convert(table.Type().Key())
		table.SetMapIndex(key, d.decodeItem(e.value, s, e.key.Value))
	}
	s.value.Set(table)
	return true
}

func (d *decoder) decodeItem(n *yaml.Node, parent setting, step string) reflect.Value {
	item := newValue(parent.value.Type().Elem())
	s := setting{path: parent.path.with(step), value: item, enum: parent.enum, item: true}
	if n != omittedItem && !d.decode(n, s) {
		ensureNotNil(item)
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
