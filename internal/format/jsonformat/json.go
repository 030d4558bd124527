// Package jsonformat is the JSON format. Package jsonvalue has its values.
package jsonformat

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// Format returns the JSON format.
func Format() *format.Format {
	return &format.Format{
		Name: "json", Title: "JSON", Part: "element", NoParts: "the array is empty",
		Print: printJSON, MediaType: mediaType, Comparable: comparableValue, Path: path, ByValue: true,
		ParsedSize: jsonvalue.ParsedSize, IsTemplate: isTemplate, Escapes: escapes,
		Split: split, Read: read, Write: write,
	}
}

func mediaType(text []byte) string {
	if json.Valid(text) {
		return "application/json"
	}
	return ""
}

func comparableValue(text []byte, cut bool) (any, bool) {
	if !cut {
		return jsonvalue.Parse(text)
	}
	// A number at the end may have lost digits.
	text = []byte(strings.TrimRight(string(text), "0123456789+-.eE"))
	if !startsJSON(text) {
		return nil, false
	}
	start, _ := jsonvalue.ParseOrdered(text)
	return jsonvalue.Unordered(start), start != nil
}

var plainKey = regexp.MustCompile(`^[\pL_…][\pL\d_]*$`)

// path returns a location as jq would write it.
func path(steps []any) string {
	var text []byte
	for _, step := range steps {
		name, isMember := step.(string)
		switch {
		case !isMember:
			text = fmt.Appendf(text, "[%d]", step)
		case plainKey.MatchString(name):
			text = append(text, "."+name...)
		default:
			text = jsonvalue.AppendString(append(text, '.'), name)
		}
	}
	return "." + strings.TrimPrefix(string(text), ".")
}

func read(_ context.Context, in format.Input, o format.Options) (any, error) {
	text, err := io.ReadAll(in.Text())
	if err != nil {
		return nil, err
	}
	if jsonvalue.IsTooDeep(text, o.Depth) {
		return nil, tooDeep(o.Depth)
	}
	if err := jsonvalue.SyntaxError(text); err != nil {
		return nil, err
	}
	return jsonvalue.ParseOrdered(text)
}

func tooDeep(limit int) error {
	return fmt.Errorf("the body's JSON is nested deeper than the limit of %d", limit)
}

func write(value any, _ format.Options) ([]byte, error) { return jsonvalue.Append(nil, value), nil }
