// Package formats lists the body formats, and reads a message's body through them.
package formats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/csvformat"
	"github.com/sluice-engine/sluice/internal/format/fixedformat"
	"github.com/sluice-engine/sluice/internal/format/hl7format"
	"github.com/sluice-engine/sluice/internal/format/jsonformat"
	"github.com/sluice-engine/sluice/internal/format/lines"
	"github.com/sluice-engine/sluice/internal/format/xlsxformat"
	"github.com/sluice-engine/sluice/internal/format/xmlformat"
)

// all is the registry. To add a format, add its line here.
var all = []*format.Format{
	jsonformat.Format(),
	lines.Format(),
	csvformat.Format(),
	xlsxformat.Format(),
	xmlformat.Format(),
	fixedformat.Format(),
	hl7format.Format(),
}

// Named returns the format with a name, or nil.
func Named(name string) *format.Format {
	return first(func(f *format.Format) bool { return f.Name == name })
}

func first(fits func(*format.Format) bool) *format.Format {
	if i := slices.IndexFunc(all, fits); i >= 0 {
		return all[i]
	}
	return nil
}

// Names returns the names of the formats that can do something.
func Names(can func(*format.Format) bool) (names []string) {
	for _, f := range all {
		if can(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

// A Function is a function for jq and scripts, with the format whose documents it reads.
type Function struct {
	format.Function
	Format *format.Format
}

// Functions returns the functions of all formats.
func Functions() (functions []Function) {
	for _, f := range all {
		for _, function := range f.Functions {
			functions = append(functions, Function{function, f})
		}
	}
	return functions
}

// Filters returns the filters of all formats.
func Filters() (filters []format.Filter) {
	for _, f := range all {
		filters = append(filters, f.Filters...)
	}
	return filters
}

// Outline returns text by section and field, with the title of its format. It returns nil if no format can do that.
func Outline(text string) (title string, sections []format.Section) {
	for _, f := range all {
		if f.Outline != nil {
			sections = f.Outline(text)
		}
		if sections != nil {
			return f.Title, sections
		}
	}
	return "", nil
}

// Print formats text for reading, and returns the title of its format. It returns nil for text in no known format.
func Print(text string, cut bool) (title string, spans []format.Span) {
	for _, f := range all {
		if f.Print != nil {
			spans = f.Print(text, cut)
		}
		if spans != nil {
			return f.Title, spans
		}
	}
	return "", nil
}

// MediaType returns the HTTP media type of text, without a charset.
func MediaType(text []byte) string {
	for _, f := range all {
		if f.MediaType == nil {
			continue
		}
		if mediaType := f.MediaType(text); mediaType != "" {
			return mediaType
		}
	}
	return "text/plain"
}

// OfTemplate returns the format that the text around a template's placeholders is in, or nil.
func OfTemplate(literals []string) *format.Format {
	return first(func(f *format.Format) bool { return f.IsTemplate != nil && f.IsTemplate(literals) })
}

// CheckKeys refuses each setting that is not among the keys that a device's formats use.
func CheckKeys(o format.Options, used []string) (problems []devices.Problem) {
	for _, key := range o.Keys() {
		if slices.Contains(used, key) {
			continue
		}
		users := Names(func(f *format.Format) bool {
			return slices.Contains(f.ReadKeys, key) || slices.Contains(f.WriteKeys, key)
		})
		text := fmt.Sprintf("this setting is for %s, and has no effect here: leave it out", strings.Join(users, " and "))
		problems = append(problems, format.Problem(text, key)...)
	}
	return problems
}
