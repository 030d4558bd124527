package jsonformat

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

var templatePattern = regexp.MustCompile(`(?s)^\s*(\{\s*".*\}|\[\s*["{].*\])\s*$`)

func isTemplate(literals []string) bool {
	return templatePattern.MatchString(strings.Join(literals, "0"))
}

// escapes treats a placeholder between quotes as part of a string, and any other as a whole value.
func escapes(t format.Template) []format.Escape {
	all := make([]format.Escape, len(t.Placeholders))
	quoted := false
	for i, p := range t.Placeholders {
		quoted = endsInString(t.Literals[i], quoted)
		switch {
		case quoted && isEncoder(p.Last):
			all[i] = inString
		case quoted && !t.Declared && slices.ContainsFunc(p.Filters, isEncoder):
			all[i] = format.Unescaped // such as: tojson | .[1:-1]
		case quoted:
			all[i] = inString
		case isEncoder(p.Last):
			all[i] = format.Unescaped
		case t.Declared:
			all[i] = asValue
		default:
			all[i] = asValueUnlessJSON(p)
		}
	}
	return all
}

func isEncoder(filter string) bool { return filter == "@json" || filter == "tojson" }

// endsInString reports whether the end of JSON text is within a string. quoted says whether its start is.
func endsInString(text string, quoted bool) bool {
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			quoted = !quoted
		} else if quoted && text[i] == '\\' {
			i++
		}
	}
	return quoted
}

func inString(value devices.Value) (string, error) {
	quoted := jsonvalue.AppendString(nil, value.Data)
	return string(quoted[1 : len(quoted)-1]), nil
}

func asValue(value devices.Value) (string, error) {
	if value.Type != devices.TypeText {
		return value.Data, nil
	}
	return string(jsonvalue.AppendString(nil, value.Data)), nil
}

// asValueUnlessJSON is for a template that does not name its format. There a string may be meant as JSON: a number
// from a CSV file, or members that the placeholder itself has joined.
func asValueUnlessJSON(p format.Placeholder) format.Escape {
	writesJSON := slices.ContainsFunc(p.Strings, func(s string) bool { return strings.ContainsAny(s, `",`) })
	if writesJSON {
		return format.Unescaped
	}
	return func(value devices.Value) (string, error) {
		if json.Valid([]byte(value.Data)) {
			return value.Data, nil
		}
		return asValue(value)
	}
}
