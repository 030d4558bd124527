// Package lookup has the tables of a channel, and the function lookup that jq and scripts share.
package lookup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A Table has rows of text, indexed by their first column. It is safe for concurrent use. The zero Table is empty.
type Table struct {
	columns []string
	rows    [][]string
	byKey   map[string]int
	// widest estimates the size of the largest row as JSON.
	widest int
}

// A KeyError is a row whose key is empty or repeated. Rows count from 0.
type KeyError struct {
	Row int
	// Column is the name of the first column.
	Column string
	// Earlier is the row that has the same Key, unless Key is empty.
	Key     string
	Earlier int
}

// NewTable indexes rows, which all have the same columns. White space around a key is ignored.
func NewTable(rows []jsonvalue.Object) (*Table, *KeyError) {
	t := &Table{byKey: make(map[string]int, len(rows))}
	for i, row := range rows {
		values := make([]string, len(row))
		size := 0
		for column, member := range row {
			if i == 0 {
				t.columns = append(t.columns, member.Name)
			}
			values[column] = jsonvalue.Text(member.Value)
			size += len(member.Name) + len(values[column]) + len(`"":"",`)
		}
		key := strings.TrimSpace(values[0])
		earlier, repeated := t.byKey[key]
		if key == "" || repeated {
			return nil, &KeyError{Row: i, Column: t.columns[0], Key: key, Earlier: earlier}
		}
		values[0] = key
		t.byKey[key] = i
		t.rows = append(t.rows, values)
		t.widest = max(t.widest, size)
	}
	return t, nil
}

// Columns returns the names of the columns. A table without rows has none.
func (t *Table) Columns() []string { return t.columns }

// Tables are the tables of one channel, by name.
type Tables map[string]*Table

// Named returns the table with a name, or an error that lists the names.
func (all Tables) Named(name string) (*Table, error) {
	if t := all[name]; t != nil {
		return t, nil
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("there is no table %s; name its file under tables, at the top of the channel file", quote(name))
	}
	return nil, fmt.Errorf("there is no table %s; the channel has %s", quote(name), strings.Join(slices.Sorted(maps.Keys(all)), ", "))
}

// Find is a [Finder].
func (all Tables) Find(table, key string) (Row, error) {
	t, err := all.Named(table)
	if err != nil {
		return Row{}, err
	}
	i, found := t.byKey[key]
	if !found {
		return Row{Columns: t.columns}, nil
	}
	return Row{Columns: t.columns, Values: t.rows[i]}, nil
}

// WidestRow estimates the size of the largest row of any table, as JSON.
func (all Tables) WidestRow() (size int) {
	for _, t := range all {
		size = max(size, t.widest)
	}
	return size
}
