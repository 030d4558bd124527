package hl7format

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

func functions() []format.Function {
	withPath := func(name string, growth int, get func(*hl7.Message, hl7.Path) (any, error)) format.Function {
		call := func(_ context.Context, document any, path string, _ map[string]string) (any, error) {
			p, err := hl7.ParsePath(path)
			if err != nil {
				return nil, err
			}
			m := document.(*hl7.Message)
			if err := m.CheckUnambiguous(p); err != nil {
				return nil, err
			}
			return get(m, p)
		}
		return format.Function{Name: name, Check: checkPath, Call: call, Growth: growth}
	}
	return []format.Function{
		withPath("hl7", 1, (*hl7.Message).Get),
		withPath("hl7_field", 0, (*hl7.Message).Structure),
		{Name: "hl7_segments", Check: checkName, CheckKey: hl7.CheckKey, Call: segments},
	}
}

func checkPath(path string) error {
	_, err := hl7.ParsePath(path)
	return err
}

func checkTarget(path string) error {
	_, err := hl7.ParseTarget(path)
	return err
}

var namePattern = regexp.MustCompile(`^(\*|[A-Z][A-Z0-9]{2})$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.40q is not the name of a segment, such as OBR, or * for all", name)
	}
	return nil
}

func segments(_ context.Context, document any, name string, _ map[string]string) (any, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return document.(*hl7.Message).Segments(name)
}

func filters() []format.Filter {
	return []format.Filter{
		{Name: "hl7_set", MinArguments: 2, MaxArguments: 2, Check: checkTarget, Call: editing(set)},
		{Name: "hl7_remove", MinArguments: 1, MaxArguments: 1, Check: checkTarget, Call: editing(remove)},
		{Name: "hl7_add", MinArguments: 1, MaxArguments: 2, Call: editing(add)},
		{Name: "hl7_parse", Call: parseToJSON},
		{Name: "hl7_build", Call: build},
		{Name: "from_hl7_time", MaxArguments: 1, Check: checkZone, Call: fromTime, Growth: 2},
		{Name: "to_hl7_time", Call: toTime, Growth: 1},
	}
}

func messageOf(input any) (*hl7.Message, error) {
	text, isText := input.(string)
	if !isText {
		return nil, errors.New("its input must be the text of an HL7 message")
	}
	m, err := hl7.ParseText(text)
	if err != nil {
		return nil, fmt.Errorf("its input is not an HL7 message: %w", err)
	}
	return m, nil
}

// editing returns a filter that takes the text of a message, and gives the changed text.
func editing(change func(*hl7.Editor, []any) error) func(any, []any) (any, error) {
	return func(input any, arguments []any) (any, error) {
		m, err := messageOf(input)
		if err != nil {
			return nil, err
		}
		e := m.Edit()
		if err := change(e, arguments); err != nil {
			return nil, err
		}
		text, err := e.Bytes()
		return string(text), err
	}
}

func set(e *hl7.Editor, arguments []any) error {
	p, err := hl7.ParseTarget(fmt.Sprint(arguments[0]))
	if err != nil {
		return err
	}
	return e.Set(p, arguments[1])
}

// remove takes a path or an array of paths, which all count the segments as they were.
func remove(e *hl7.Editor, arguments []any) error {
	paths, isList := arguments[0].([]any)
	if !isList {
		paths = arguments
	}
	for _, path := range paths {
		p, err := hl7.ParseTarget(fmt.Sprint(path))
		if err == nil {
			err = e.Remove(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func add(e *hl7.Editor, arguments []any) (err error) {
	var after hl7.Path
	if len(arguments) > 1 {
		if after, err = hl7.ParsePath(fmt.Sprint(arguments[1])); err != nil {
			return err
		}
	}
	all, isList := arguments[0].([]any)
	if !isList {
		all = arguments[:1]
	}
	return e.Add(after, all...)
}

func parseToJSON(input any, _ []any) (any, error) {
	m, err := messageOf(input)
	if err != nil {
		return nil, err
	}
	value, err := m.JSON()
	return jsonvalue.Unordered(value), err
}

func build(input any, _ []any) (any, error) {
	text, err := hl7.Build(input)
	return string(text), err
}

func checkZone(name string) error {
	_, err := zoneNamed(name)
	return err
}

// zones keeps each zone that was loaded, because loading reads a file.
var zones sync.Map

func zoneNamed(name string) (*time.Location, error) {
	if zone, known := zones.Load(name); known {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("%.40q is not a time zone, such as Europe/Berlin", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

func fromTime(input any, arguments []any) (_ any, err error) {
	var zone *time.Location
	if len(arguments) > 0 {
		if zone, err = zoneNamed(fmt.Sprint(arguments[0])); err != nil {
			return nil, err
		}
	}
	return convertTime(input, func(text string) (string, error) { return hl7.TimeToRFC3339(text, zone) })
}

func toTime(input any, _ []any) (any, error) { return convertTime(input, hl7.TimeFromRFC3339) }

// convertTime gives null for a time that is absent, or that is HL7's "" for a deleted value.
func convertTime(input any, convert func(string) (string, error)) (any, error) {
	if input == nil || input == "" || input == `""` {
		return nil, nil
	}
	text, isText := input.(string)
	if !isText {
		return nil, errors.New("its input must be a string")
	}
	return convert(text)
}
