package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	slashpath "path"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/csvformat"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/format/table"
	"github.com/sluice-engine/sluice/internal/format/xlsxformat"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// The limits of a table: of its file, of the estimated memory to parse it, and of its rows as JSON.
const (
	maxTableFile   = 10 * devices.MB
	maxTableMemory = 12 * maxTableFile
	maxTableRows   = 4 * maxTableFile
)

// A TableFile is a CSV file or a workbook, and the settings for reading it.
type TableFile struct {
	File    relativePath `yaml:"file" required:"true" shorthand:"true" doc:"The path of a .csv, .tsv, .txt or .xlsx file of at most 10MB, in the channel file's folder or below it. A path alone may be written in place of the mapping."`
	Charset string       `yaml:"charset" doc:"The charset of a text file, such as windows-1252. A byte order mark decides first, and the default is UTF-8."`
	format.ReadSettings
}

// formatName returns the name of the format that the file's extension stands for.
func (t TableFile) formatName() string {
	extension := strings.ToLower(strings.TrimPrefix(slashpath.Ext(string(t.File)), "."))
	if isOneOf(extension, "tsv txt") {
		return "csv"
	}
	return extension
}

// layouts has the formats of tables. A layout gives the line of each row, which [format.Format.Read] does not.
var layouts = map[string]func() table.Layout{"csv": csvformat.Layout, "xlsx": xlsxformat.Layout}

func (t TableFile) options() format.Options {
	return format.Options{ReadSettings: t.ReadSettings, MaxPart: maxTableRows, Depth: query.DefaultLimits().Depth}
}

// Validate implements [devices.Validator].
func (t TableFile) Validate() []devices.Problem {
	if layouts[t.formatName()] == nil {
		return nil // the file may be a list of instances in YAML, and [TableFile.rows] refuses any other
	}
	f := formats.Named(t.formatName())
	return slices.Concat(formats.CharsetProblems(t.Charset), formats.CheckKeys(t.options(), f.ReadKeys), f.Validate(format.Reading, t.options()))
}

// rows returns the rows of the file whose content is data.
func (t TableFile) rows(data []byte) ([]jsonvalue.Object, error) {
	if layouts[t.formatName()] == nil {
		return nil, errors.New("a table's file name must end in .csv, .tsv, .txt or .xlsx")
	}
	if len(data) == 0 {
		return nil, errors.New("the file is empty; a table has at least a header")
	}
	f := formats.Named(t.formatName())
	if f.ParsedSize(data) > maxTableMemory {
		return nil, fmt.Errorf("the table needs more than the limit of %s of memory", units.FormatSize(maxTableMemory))
	}
	in, err := formats.NewInput(formats.Section(data), t.Charset)
	if err != nil {
		return nil, err
	}
	value, err := f.Read(context.Background(), in, t.options())
	if err != nil {
		return nil, fmt.Errorf("%w (a setting goes beside the path, as in {file: %s, …})", err, t.File)
	}
	var rows []jsonvalue.Object
	for _, row := range value.([]any) {
		rows = append(rows, row.(jsonvalue.Object))
	}
	return rows, nil
}

// lines returns the line on which each row begins. [TableFile.rows] must have accepted data.
func (t TableFile) lines(data []byte) (lines []int) {
	in, _ := formats.NewInput(formats.Section(data), t.Charset)
	for row := range layouts[t.formatName()]().Rows(context.Background(), in, t.options()) {
		lines = append(lines, row.Line)
	}
	return lines
}

// A tableKey is all that a parsed table depends on.
type tableKey struct {
	file     *sharedFile
	settings string
}

// A parsedTable has a table or a finding.
type parsedTable struct {
	table   *lookup.Table
	finding Finding
}

func (s *sharedFiles) table(file *sharedFile, t TableFile) parsedTable {
	settings, _ := json.Marshal(t) // text, numbers and booleans always encode
	key := tableKey{file, string(settings)}
	if _, parsed := s.tables[key]; !parsed {
		s.tables[key] = parseTable(file, t)
	}
	return s.tables[key]
}

func parseTable(file *sharedFile, t TableFile) parsedTable {
	rows, err := t.rows(file.data)
	if err != nil {
		return parsedTable{finding: fileFinding(file.name, "%v", err)}
	}
	indexed, wrong := lookup.NewTable(rows)
	if wrong == nil {
		return parsedTable{table: indexed}
	}
	lines := t.lines(file.data)
	finding := Finding{File: file.name, Line: lines[wrong.Row], Column: 1}
	if wrong.Key == "" {
		finding.Message = fmt.Sprintf("the row has no key; the first column, %.64q, needs a value", wrong.Column)
	} else {
		finding.Message = fmt.Sprintf("the key %.64q is already on line %d; each row needs its own value in the first column, %.64q",
			wrong.Key, lines[wrong.Earlier], wrong.Column)
	}
	return parsedTable{finding: finding}
}
