package query

import (
	"fmt"
	"maps"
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

// checkLookups refuses a constant name that is none of the tables, and a column that the table lacks.
func (e *expression) checkLookups(tables lookup.Tables) error {
	found := summarize(e.tree)
	keys := keysRead(found)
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
			err = checkColumns(name, table.Columns(), keys[call], len(call.Args) == 3)
		}
		if err != nil {
			return atSameCall(e.source, call, err)
		}
	}
	return nil
}

// keysRead returns the constant keys that are read from the result of each call, as in f.key, f | {key} and f as $row | $row.key.
func keysRead(found programSummary) map[*gojq.Func][]string {
	keys := map[*gojq.Func][]string{}
	for _, t := range found.terms {
		if len(t.SuffixList) > 0 {
			key, _ := constantKey(t.SuffixList[0].Index)
			keys[headCall(t)] = append(keys[headCall(t)], key)
		}
	}
	for _, pipe := range found.pipes {
		if call := onlyCall(pipe.Left); call != nil {
			keys[call] = slices.AppendSeq(keys[call], maps.Keys(selectionOf(pipe.Right).members))
		}
	}
	for _, binding := range found.bindings {
		call := onlyCall(binding.Left)
		if call == nil || !isLookup(call) {
			continue
		}
		for _, use := range summarize(binding.Right).calls {
			if use.Name == binding.Patterns[0].Name {
				keys[call] = append(keys[call], keys[use]...)
			}
		}
	}
	return keys
}

// onlyCall returns the call that q is, or nil if it is anything more.
func onlyCall(q *gojq.Query) *gojq.Func {
	if q.Term == nil || len(q.Term.SuffixList) > 0 {
		return nil
	}
	return headCall(q.Term)
}

// headCall returns the call that a term is without its suffixes, or nil.
func headCall(t *gojq.Term) *gojq.Func {
	if t.Type == gojq.TermTypeQuery {
		return onlyCall(t.Query)
	}
	return t.Func
}

// checkColumns refuses a key that is no column, because jq would silently give null. A default may have other keys than the rows.
func checkColumns(table string, columns, keys []string, hasDefault bool) error {
	for _, key := range slices.Sorted(slices.Values(keys)) {
		i := slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, key) })
		if i >= 0 && !slices.Contains(columns, key) {
			return fmt.Errorf("the table %q spells the column %q as %q; change one of them, or give the table the setting columns: [%[2]s]",
				table, key, columns[i])
		}
		if i < 0 && key != "" && columns != nil && !hasDefault {
			return fmt.Errorf("the table %q has no column %q; its header has %.200q; if that row is a title or data, set skip_lines or columns",
				table, key, strings.Join(columns, ", "))
		}
	}
	return nil
}
