package format

import (
	"reflect"

	"github.com/sluice-engine/sluice/devices"
)

// Options are the settings and the limits for reading or writing a format.
type Options struct {
	ReadSettings
	ConvertSettings
	// Items are the keys that lead to the JSON array to split.
	Items []string
	// Namespaces are the channel's XML namespaces, by prefix.
	Namespaces map[string]string
	// IsWrittenBack says that a later device writes the format that is read. jq in between would lose the order of the keys.
	IsWrittenBack bool
	// MaxPart limits one part, row or line, and Depth limits nesting.
	MaxPart devices.Size
	Depth   int
}

// ReadSettings are the keys that split and convert share.
type ReadSettings struct {
	Delimiter     string   `yaml:"delimiter" doc:"For csv, the character between values, or the word tab. When reading, the default is the one of , ; | and tab that fits the file, or the one in a line such as sep=; above the header. When writing, it is a comma."`
	LazyQuotes    bool     `yaml:"lazy_quotes" doc:"For csv, reads a quote as text where it neither begins nor ends a quoted value, as in 27\" monitor."`
	Columns       []Column `yaml:"columns" doc:"For a table, the columns in order. A file then needs no header. If it has one, the names are found there in any order and letter case."`
	Header        *bool    `yaml:"header" doc:"For csv and xlsx, whether the first row names the columns. Set it where that is not clear, as when a name is a number."`
	SkipLines     int      `yaml:"skip_lines" doc:"For a table, how many lines to skip at the start, such as a title."`
	SkipFirstRows int      `yaml:"skip_first_rows" doc:"For a table, how many non-empty rows to skip below the header, such as a row of units. Every file must have them."`
	SkipLastRows  int      `yaml:"skip_last_rows" doc:"For a table, how many non-empty rows to skip at the end, such as a row of totals. Every file must have them."`
	ShortLines    bool     `yaml:"short_lines" doc:"For fixed, accepts a line that ends before its last column. The missing values are empty."`
	Sheet         string   `yaml:"sheet" doc:"For xlsx, the sheet's name, in any letter case. It may be left out if only one visible sheet has values."`
	Element       string   `yaml:"element" doc:"For xml, the name of the repeated element, such as order, or the end of its path, such as orders/order."`
}

// A Column is one column of a table. A file may give its name alone.
type Column struct {
	Name  string `yaml:"name" shorthand:"true" doc:"The column's name. A name alone may be written in place of the mapping. A column without a name is left out."`
	Width int    `yaml:"width" doc:"For fixed, how many characters the column has."`
}

// ConvertSettings are the keys that only convert has.
type ConvertSettings struct {
	Arrays       []string `yaml:"arrays" single:"true" doc:"From xml, the elements that are always lists, even if there is only one."`
	Root         string   `yaml:"root" doc:"To xml, the name of an element to put around the value. Without it, the JSON must be an object with one key."`
	CRLF         bool     `yaml:"crlf" doc:"To csv, ends lines in CRLF and not in LF."`
	KeepFormulas bool     `yaml:"keep_formulas" doc:"To csv, leaves out the apostrophe that keeps a spreadsheet from running a value such as =SUM(A1)."`
}

// Keys returns the keys that the options set.
func (o Options) Keys() (keys []string) {
	value := reflect.ValueOf(o)
	for _, field := range reflect.VisibleFields(value.Type()) {
		key := field.Tag.Get("yaml")
		if key != "" && !value.FieldByIndex(field.Index).IsZero() {
			keys = append(keys, key)
		}
	}
	return keys
}

// Problem returns a list with one problem of the setting at the path of keys.
func Problem(text string, key ...string) []devices.Problem {
	return []devices.Problem{{Key: key, Text: text}}
}
