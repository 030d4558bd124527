package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
)

// lookupDefinitions evaluate the default only if the row is missing, so it may be another lookup.
const lookupDefinitions = `
	def lookup($table; $key): _lookup($table; $key; false);
	def lookup($table; $key; default): _lookup($table; $key; true) as $row | if $row then $row else default end;`

func isLookup(f *gojq.Func) bool { return f.Name == "lookup" && (len(f.Args) == 2 || len(f.Args) == 3) }

// defineLookup adds lookup to a program that calls it. The program's own definitions come later, and so replace it.
func (e *expression) defineLookup(tree *gojq.Query, calls []*gojq.Func) []gojq.CompilerOption {
	if !slices.ContainsFunc(calls, isLookup) {
		return nil
	}
	e.usesTables = true
	prelude, _ := gojq.Parse(lookupDefinitions) // it is valid
	tree.FuncDefs = append(prelude.FuncDefs, tree.FuncDefs...)
	return []gojq.CompilerOption{gojq.WithFunction("_lookup", 3, 3, func(_ any, args []any) any {
		row, err := e.findRow.Lookup(args[0], args[1], args[2] == true)
		if err != nil {
			return err
		}
		if !row.Found() {
			return nil
		}
		object := make(map[string]any, len(row.Columns))
		for i, column := range row.Columns {
			object[column] = row.Values[i]
		}
		return object
	})}
}

// checkLookups refuses a constant name that is none of the tables, and a column in the wrong letter case.
func (e *expression) checkLookups(tables lookup.Tables) error {
	found := summarize(e.tree)
	columns := firstKeys(found)
	for _, call := range found.calls {
		if !isLookup(call) || found.defined[signature{call.Name, len(call.Args)}] {
			continue
		}
		name, isConstant := constantString(call.Args[0])
		if !isConstant {
			continue
		}
		table, err := tables.Named(name)
		if err == nil {
			err = checkColumn(name, table.Columns(), columns[call])
		}
		if err != nil {
			return atSameCall(e.source, call, err)
		}
	}
	return nil
}

// firstKeys returns the constant key that is read from the result of each call, as in f.key and f | .key.
func firstKeys(found programSummary) map[*gojq.Func]string {
	keys := map[*gojq.Func]string{}
	for _, t := range found.terms {
		if t.Type == gojq.TermTypeFunc && len(t.SuffixList) > 0 {
			keys[t.Func], _ = constantKey(t.SuffixList[0].Index)
		}
	}
	for _, pipe := range found.pipes {
		left := pipe.Left.Term
		right := pipe.Right.Term
		if left != nil && right != nil && left.Type == gojq.TermTypeFunc && len(left.SuffixList) == 0 {
			keys[left.Func], _ = constantKey(right.Index)
		}
	}
	return keys
}

// checkColumn refuses a name that differs from a column only in letter case, because jq would silently give null.
func checkColumn(table string, columns []string, name string) error {
	i := slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
	if i < 0 || slices.Contains(columns, name) {
		return nil
	}
	return fmt.Errorf("the table %q spells the column %q as %q; change one of them, or list the table's columns under its setting columns",
		table, name, columns[i])
}
