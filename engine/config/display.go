package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

const maxPageSize = 1000

// Display is how the console lists a queue's messages, unless the user has chosen other settings.
type Display struct {
	Columns  []string `yaml:"columns" doc:"The columns after the id, in order: state, key, received, last_processed, latency, attempts, reason and the names of fields. The default is all. Write field.NAME for a field that has the name of another column."`
	PageSize int      `yaml:"page_size" doc:"The messages in a page, at most 1,000."`
}

// A Column is a column that a list of messages can show.
type Column struct {
	Name string
	// Field is the declared field that the column shows, if it shows one.
	Field string
}

// Columns returns every column that the queue's list can have. The column of
// a field that shares its name with another column is named field.NAME.
func (q Queue) Columns() []Column { return ColumnsWith(slices.Sorted(maps.Keys(q.Fields))) }

// ColumnsWith is [Queue.Columns] for a queue with the given declared fields.
func ColumnsWith(declared []string) []Column {
	const prefix = "field."
	builtIn := []Column{
		{Name: "state"}, {Name: "key"}, {Name: "received"}, {Name: "last_processed"},
		{Name: "latency"}, {Name: "attempts"}, {Name: "reason"},
	}
	var fields []Column
	for _, field := range declared {
		column := Column{Name: field, Field: field}
		if slices.Contains(builtIn, Column{Name: field}) || strings.HasPrefix(field, prefix) {
			column.Name = prefix + field
		}
		fields = append(fields, column)
	}
	return slices.Insert(builtIn, 1, fields...)
}

// CheckColumn returns an error if chosen[index] is not among all, or repeats an earlier name.
func CheckColumn(all []Column, chosen []string, index int) error {
	names := make([]string, len(all))
	for i, column := range all {
		names[i] = column.Name
	}
	name := chosen[index]
	switch {
	case !slices.Contains(names, name):
		return fmt.Errorf("there is no column %.64q; the columns are %s", name, strings.Join(names, ", "))
	case slices.Index(chosen, name) < index:
		return fmt.Errorf("the column %s is named twice", name)
	}
	return nil
}

func (q Queue) checkDisplay() []devices.Problem {
	d := q.Display
	all := q.Columns()
	problems := requireRange(d.PageSize, maxPageSize, "display", "page_size")
	for i := range d.Columns {
		if err := CheckColumn(all, d.Columns, i); err != nil {
			problems = append(problems, devices.Problem{Key: []string{"display", "columns", strconv.Itoa(i)}, Text: err.Error()})
		}
	}
	return problems
}
