package transform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// An assignment is one entry of the setting hl7.
type assignment struct {
	path    hl7.Path
	program devices.Expression
	// source is the path of a program that only reads a value, which is then copied with its parts. Otherwise it is nil.
	source *hl7.Path
}

var (
	plainRead = regexp.MustCompile(`^\s*hl7\(\s*"([^"\\]*)"\s*\)\s*$`)
	// paddedNumber matches a number that jq would write with fewer digits.
	paddedNumber = regexp.MustCompile(`^\s*(0\d[\d.]*|\d*\.\d*0)\s*$`)
	// textWithParts matches a constant text that has the usual delimiter of components or repeats.
	textWithParts = regexp.MustCompile(`^\s*"[^"\\]*[~^][^"\\]*"\s*$`)
)

func newAssignment(path hl7.Path, program devices.Expression) assignment {
	a := assignment{path: path, program: program}
	if match := plainRead.FindStringSubmatch(program.String()); match != nil {
		if source, err := hl7.ParsePath(match[1]); err == nil && source.HasPartsOf(path) {
			a.source = &source
		}
	}
	return a
}

// value returns what to set, and false if the value stays as it is.
func (a assignment) value(ctx context.Context, m *devices.Message, original *hl7.Message) (any, bool, error) {
	if a.source != nil {
		value, err := original.Structure(*a.source)
		return value, true, devices.Permanent(err)
	}
	value, hasValue, err := a.program.Eval(ctx, m)
	text, _ := value.(string)
	if len(text) > 4 && strings.EqualFold(text[:4], "MSH|") && !query.Reads(a.program, "$text") {
		err = devices.Permanent(errors.New("the value is the whole message, which is the input of the jq; read a value with hl7(path)"))
	}
	return value, hasValue, err
}

// assignments returns the entries of the setting hl7. A wider path comes before those within it.
func (c Config) assignments() (all []assignment, problems []devices.Problem) {
	written := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(c.HL7)) {
		path, err := hl7.ParseTarget(key)
		switch other := written[path.Canonical()]; {
		case err != nil:
		case other != "":
			err = fmt.Errorf("this is the same value as %s: keep one of them", other)
		case c.HL7[key] == nil:
			err = errors.New("the path needs a jq program; to clear the value, write null")
		case paddedNumber.MatchString(c.HL7[key].String()):
			err = errors.New(`jq reads this as a number, which would lose its zeros; write a code in both sorts of quotes, as in '"0450"'`)
		case path.IsField() && textWithParts.MatchString(c.HL7[key].String()):
			err = fmt.Errorf(`a text is one value, so its ^ or ~ would be escaped; write components as '{"1": "ADT", "2": "A08"}' `+
				`and repeats as an array, or set %s.1 if it is only text`, key)
		}
		if err != nil {
			problems = append(problems, devices.Problem{Key: []string{"hl7", key}, Text: err.Error()})
			continue
		}
		written[path.Canonical()] = key
		all = append(all, newAssignment(path, c.HL7[key]))
	}
	slices.SortFunc(all, func(a, b assignment) int { return a.path.Compare(b.path) })
	return all, problems
}

// editHL7 returns the changed body, and the charset that is stated for it.
func (t transform) editHL7(ctx context.Context, m *devices.Message) (body []byte, charset string, err error) {
	f := formats.Named("hl7")
	if err := budget.Reserve(ctx, 2*f.ParsedSize(m.Body())); err != nil {
		return nil, "", err
	}
	original, charset, err := t.parseHL7(m)
	if err != nil {
		return nil, "", devices.Permanent(fmt.Errorf("hl7 needs a body of HL7: %w", err))
	}
	if err := original.CheckSingle(); err != nil {
		return nil, "", devices.Permanent(err)
	}
	editor := original.Edit()
	for _, a := range t.assignments {
		value, hasValue, err := a.value(ctx, m, original)
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", a.path, err)
		}
		if !hasValue {
			continue
		}
		if err := editor.Set(a.path, value); err != nil {
			return nil, "", devices.Permanent(err)
		}
	}
	body, err = editor.Bytes()
	return body, charset, devices.Permanent(err)
}

// parseHL7 returns the message to edit, and its stated charset. If MSH-18 is to change, that is the text
// in UTF-8, because the old bytes would be wrong under the new name. A device that sends it converts it.
func (t transform) parseHL7(m *devices.Message) (*hl7.Message, string, error) {
	if slices.ContainsFunc(t.assignments, func(a assignment) bool { return a.path.IsCharset() }) {
		text, err := formats.Text(m)
		if err != nil {
			return nil, "", err
		}
		parsed, err := hl7.ParseText(string(text))
		return parsed, "UTF-8", err
	}
	document, err := formats.Document(formats.Named("hl7"), m, 0)
	if err != nil {
		return nil, "", err
	}
	return document.(*hl7.Message), m.Charset(), nil
}
