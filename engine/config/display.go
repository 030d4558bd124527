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

// Display is how the console lists a queue's messages, for a user who has not chosen otherwise.
type Display struct {
	Columns  []string `yaml:"columns" doc:"The columns after the id, in order: state, key, received, last_processed, latency, attempts, reason and the names of fields. The default is all."`
	PageSize int      `yaml:"page_size" doc:"The messages in a page, at most 1,000."`
}

// A Column is one that a list of messages can have.
type Column struct {
	Name string
	// Field is the declared field that the column shows, if it shows one.
	Field string
}

// Columns returns every column that the queue's list can have. The column of
// a field that shares its name with another column is named field.NAME.
func (q Queue) Columns() []Column {
	const prefix = "field."
	own := []Column{{Name: "state"}, {Name: "key"}, {Name: "received"}, {Name: "last_processed"}, {Name: "latency"}, {Name: "attempts"}, {Name: "reason"}}
	var fields []Column
	for _, field := range slices.Sorted(maps.Keys(q.Fields)) {
		column := Column{field, field}
		if slices.Contains(own, Column{Name: field}) || strings.HasPrefix(field, prefix) {
			column.Name = prefix + field
		}
		fields = append(fields, column)
	}
	return slices.Insert(own, 1, fields...)
}

// CheckColumn says what is wrong with the name at one place in a choice of columns.
func CheckColumn(all []Column, chosen []string, place int) error {
	names := make([]string, len(all))
	for i, column := range all {
		names[i] = column.Name
	}
	switch name := chosen[place]; {
	case !slices.Contains(names, name):
		return fmt.Errorf("there is no column %.64q; the columns are %s", name, strings.Join(names, ", "))
	case slices.Index(chosen, name) < place:
		return fmt.Errorf("the column %s is named twice", name)
	}
	return nil
}

func (q Queue) checkDisplay() []devices.Problem {
	d, all := q.Display, q.Columns()
	problems := require(1 <= d.PageSize && d.PageSize <= maxPageSize, fmt.Sprintf("must be from 1 to %d", maxPageSize), "display", "page_size")
	for i := range d.Columns {
		if err := CheckColumn(all, d.Columns, i); err != nil {
			problems = append(problems, devices.Problem{Key: []string{"display", "columns", strconv.Itoa(i)}, Text: err.Error()})
		}
	}
	return problems
}
